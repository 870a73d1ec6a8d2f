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

// joinScripts puts the scripts together. Without shortcuts, they do the same for
// plain tasks by the general path.
func joinScripts(shortcuts bool) *scripts {
	layout := "local SHORTCUTS = " + strconv.FormatBool(shortcuts) + "\n" + lua("layout")

	// Redis defines a script's functions anew for each call. Those for lanes are
	// inside one, which only a queue in format 2 calls. It returns nil if the meta
	// hash is damaged.
	openLanes := func(last string) string {
		return "local function openLanes()\n" + strict.Lua + lua("limits", "lanes", last) + "return api\nend\n"
	}
	shared := lua("reads", "record", "writes") + openLanes("turns")

	// So are those for repeating tasks, which only a call that comes across one needs.
	openSchedules := func(part string) string {
		return "openSchedules = function()\n" + lua("schedule", part) + "return api\nend\n"
	}

	control := layout + shared + lua("tasks", "stuck", "control")
	return &scripts{
		edit:    script.Confirmed(layout, lua("put"), shared, lua("tasks"), openSchedules("schedule_edit"), lua("edit")),
		step:    script.Once(layout, lua("rules", "drain"), shared, lua("tasks", "fates"), openSchedules("schedule_step"), lua("finish", "upkeep", "claim", "step")),
		renew:   script.Repeatable(layout, lua("renew")),
		lookup:  script.Repeatable(layout, lua("lookup")),
		fetch:   script.Repeatable(layout, lua("reads", "fetch")),
		survey:  script.Repeatable(layout, shared, lua("stuck", "survey")),
		inspect: script.Repeatable(layout, lua("reads", "record", "writes"), openLanes("holds"), lua("inspect")),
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
