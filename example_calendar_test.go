package timer_test

import (
	"fmt"
	"log"
	"time"
	_ "time/tzdata" // for machines that have no zone files

	"github.com/timer/timer"
)

func ExampleCron() {
	payday, err := timer.Cron("CRON_TZ=Europe/Berlin 0 9 LW * *", nil) // 09:00 on each month's last weekday
	if err != nil {
		log.Fatal(err)
	}

	slot := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	for range 3 {
		slot = payday.Next(slot)
		fmt.Println(slot.Format("Mon 2 Jan 15:04 MST"))
	}
	// Output:
	// Fri 30 Jan 09:00 CET
	// Fri 27 Feb 09:00 CET
	// Tue 31 Mar 09:00 CEST
}

func ExampleCron_errors() {
	for _, spec := range []string{"0 0 30 2 *", "@every 90m"} {
		_, err := timer.Cron(spec, nil)
		fmt.Println(err)
	}
	// Output:
	// timer: cron spec "0 0 30 2 *": it never fires, because its months have no such day: the last day of a month is L
	// timer: cron spec "@every 90m": @every is an interval, not a calendar: use timer.Every, or a step like */5 * * * *
}

func ExampleDaily() {
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	if err != nil {
		log.Fatal(err)
	}
	digest, err := timer.Daily("9:05pm", tokyo, time.Monday, time.Thursday)
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(digest)
	fmt.Println(digest.Next(time.Date(2026, time.January, 2, 0, 0, 0, 0, time.UTC)))
	// Output:
	// Mon, Thu at 21:05 (Asia/Tokyo)
	// 2026-01-05 21:05:00 +0900 JST
}

// New York's clocks skip from 02:00 to 03:00 on 8 March 2026.
func ExampleDaily_clockChange() {
	newYork, err := time.LoadLocation("America/New_York")
	if err != nil {
		log.Fatal(err)
	}
	nightly, err := timer.Daily("02:30", newYork)
	if err != nil {
		log.Fatal(err)
	}

	slot := time.Date(2026, time.March, 7, 0, 0, 0, 0, newYork)
	for range 3 {
		slot = nightly.Next(slot)
		fmt.Println(slot.Format("2 Jan 15:04 MST"))
	}
	// Output:
	// 7 Mar 02:30 EST
	// 8 Mar 03:30 EDT
	// 9 Mar 02:30 EDT
}

// except is a schedule without its slots on some dates.
type except struct {
	schedule timer.Schedule
	dates    map[string]bool
}

func (e except) Next(after time.Time) time.Time {
	slot := e.schedule.Next(after)
	for e.dates[slot.Format(time.DateOnly)] {
		slot = e.schedule.Next(slot)
	}
	return slot
}

func ExampleSchedule() {
	weekdays, err := timer.Cron("0 9 * * mon-fri", nil)
	if err != nil {
		log.Fatal(err)
	}
	var workdays timer.Schedule = except{weekdays, map[string]bool{"2026-12-24": true, "2026-12-25": true}}

	fmt.Println(workdays.Next(time.Date(2026, time.December, 23, 12, 0, 0, 0, time.UTC)))
	// Output: 2026-12-28 09:00:00 +0000 UTC
}
