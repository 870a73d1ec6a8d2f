package main

import (
	"strings"
	"time"
)

// parseTime reads a time as people type it, or as the tables print it. One that names
// no zone is in the given one. The error calls it what.
func parseTime(what, typed string, zone *time.Location) (time.Time, error) {
	clean := strings.Replace(strings.ToUpper(strings.Join(strings.Fields(typed), " ")), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if t, err := time.ParseInLocation(layout, clean, zone); err == nil {
			return t, nil
		}
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, clean, zone); err == nil {
			return t, checkZone(zone)
		}
	}
	for _, layout := range []string{"2006-01-02T15:04:05 Z07", "2006-01-02T15:04:05 Z0700", "2006-01-02T15:04:05 MST", "2006-01-02T15:04 MST"} {
		t, err := time.ParseInLocation(layout, clean, zone)
		switch name, _ := t.Zone(); {
		case err != nil:
		case t.Location() == zone || t.Location() == time.UTC || name == "":
			return t, nil
		default: // Go would take an abbreviation that it does not know for UTC.
			return time.Time{}, usageErrorf("%s %q names the zone %s, which is not the one in use; write an offset, as in 2027-03-27T18:00:00+01:00", what, typed, name)
		}
	}
	return time.Time{}, usageErrorf("%s %q is not a time like 2027-03-27, 2027-03-27 18:00 or 2027-03-27T18:00:00Z", what, typed)
}
