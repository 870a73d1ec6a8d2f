-- The fields of a record or a gate: each is ",<name>=<value>".

-- field returns the value of a field, or nil.
local function field(fields, name)
  return fields ~= '' and match(fields, ',' .. name .. '=([^,]*)') or nil
end

-- withField returns the fields with one of them set, or for nil without it.
local function withField(fields, name, value)
  if fields ~= '' then
    fields = string.gsub(fields, ',' .. name .. '=[^,]*', '')
  end
  return value and fields .. ',' .. name .. '=' .. value or fields
end
