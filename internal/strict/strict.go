// Package strict holds the arithmetic of a strict limit: no span of a given length
// holds more than so many starts. It is Lua, for the scripts that apply such a limit.
package strict

import _ "embed"

// Lua defines the functions that strict.lua describes. It follows a script's prelude.
//
//go:embed strict.lua
var Lua string
