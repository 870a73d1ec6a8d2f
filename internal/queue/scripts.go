package queue

import (
	"embed"
	"strconv"
	"sync"

	"github.com/timer/timer/internal/script"
	"github.com/timer/timer/internal/strict"
)

//go:embed lua
var luaFiles embed.FS

// scripts are what a queue runs in Redis.
type scripts struct {
	edit, step, renew, fetch, survey script.Script
	lookup, inspect                  script.Script
	control                          script.Script // an operator's, which replicas confirm
	chore                            script.Script // the same for the library itself
}

var usualScripts = sync.OnceValue(func() *scripts { return joinScripts(true) })

// joinScripts puts the scripts together. Without shortcuts, they do the same
// by the general path.
func joinScripts(shortcuts bool) *scripts {
	layout := "local SHORTCUTS = " + strconv.FormatBool(shortcuts) + "\n" + lua("layout")

	// Redis defines a script's functions anew for each call. Those for lanes are
	// inside one, which only a queue in format 2 calls. It returns nil if the meta
	// hash is damaged.
	gates := strict.Lua + lua("limits", "gates")
	openLanes := func(last string) string {
		return "local function openLanes()\n" + gates + lua("listing", "lanes", "steering", last) + "return api\nend\n" + lua("open")
	}
	reads, general := lua("reads", "fields"), lua("bulk", "record", "writes")+openLanes("turns")

	// The shortcuts of format 2 need few functions, so they come before the others. A
	// result ends the script. Only the general path stores the format, if that is lost.
	shortcut := func(source, condition string) string {
		return "if storedVersion == '2' and LANES and " + condition + " then\n" +
			"local result = (function()\n" + source + "end)()\n" +
			"if result then return result end\nend\n"
	}
	schedulePut := shortcut(lua("schedule_put"), "putsKind == 'repeating'")
	lanePut := shortcut("local function openGates()\n"+gates+"return readGate\nend\n"+lua("lane_put"), "putsKind == 'laned'")
	laneDrain := shortcut(gates+lua("lane_drain"), "shortcutWants")

	// Only a call that comes across a repeating task defines the functions for those.
	openSchedules := func(part string) string {
		return "openSchedules = function()\n" + lua("schedule", part) + "return api\nend\n"
	}

	control := layout + reads + general + lua("tasks", "stuck", "control")
	return &scripts{
		edit:    script.Confirmed(layout, lua("put"), reads, lanePut, schedulePut, general, lua("tasks"), openSchedules("schedule_edit"), lua("edit")),
		step:    script.Once(layout, lua("step_arguments", "drain"), reads, laneDrain, general, lua("tasks", "fates"), openSchedules("schedule_step"), lua("finish", "upkeep", "claim", "step")),
		renew:   script.Repeatable(layout, lua("renew")),
		lookup:  script.Repeatable(layout, lua("lookup")),
		fetch:   script.Repeatable(layout, lua("reads", "bulk", "fetch")),
		survey:  script.Repeatable(layout, reads, general, lua("stuck", "survey")),
		inspect: script.Repeatable(layout, reads, lua("bulk", "record", "writes"), openLanes("holds"), lua("stuck", "inspect")),
		control: script.Confirmed(control),
		chore:   script.Once(control),
	}
}

func lua(names ...string) string {
	var source []byte
	for _, name := range names {
		text, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err) // the files are part of the program
		}
		source = append(append(source, text...), '\n')
	}
	return string(source)
}
