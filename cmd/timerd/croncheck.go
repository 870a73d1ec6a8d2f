package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/crontab"
	"github.com/timer/timer/internal/display"
)

// runsChecked is how many coming runs --check prints of each job.
const runsChecked = 3

// read returns the crontab, if none of its lines is wrong.
func (cmd *cronCommand) read(c *console) (crontab.File, error) {
	zone, err := loadZone(cmd.Zone)
	if err != nil {
		return crontab.File{}, err
	}
	opened, err := os.Open(string(cmd.File))
	if err != nil {
		return crontab.File{}, usageErrorf("cannot read the crontab: %w", err)
	}
	defer opened.Close()
	file, err := crontab.Read(opened, zone)
	if err != nil {
		return crontab.File{}, usageErrorf("cannot use the crontab %s: %w", cmd.File, err)
	}
	return file, cmd.refuse(c, file.Problems)
}

// refuse prints the problems, and returns an error if there are any.
func (cmd *cronCommand) refuse(c *console, problems []crontab.Remark) error {
	if len(problems) == 0 {
		return nil
	}
	cmd.printRemarks(c, "", problems)
	return usageErrorf("nothing runs until the lines above are mended")
}

func (cmd *cronCommand) printRemarks(c *console, label string, remarks []crontab.Remark) {
	for _, r := range remarks {
		fmt.Fprintln(c.err, display.Text(hidePasswords(fmt.Sprintf("%s:%d: %s%s", cmd.File, r.Line, label, r.Text))))
	}
}

// missingOnThisHost returns the first job whose shell or directory this host lacks. It would
// win slots from the hosts that have them, and fail.
func missingOnThisHost(jobs []crontab.Job) []crontab.Remark {
	for _, job := range jobs {
		if _, err := exec.LookPath(job.Shell); err != nil {
			return []crontab.Remark{{Line: job.Line, Text: fmt.Sprintf("its SHELL, %q, is no program on this host", job.Shell)}}
		}
		if info, err := os.Stat(job.Home); job.Home != "" && (err != nil || !info.IsDir()) {
			return []crontab.Remark{{Line: job.Line, Text: fmt.Sprintf("its HOME, %q, is no directory on this host", job.Home)}}
		}
	}
	return nil
}

type cronObject struct {
	Line     int         `json:"line"`
	Name     text        `json:"name"`
	Schedule string      `json:"schedule"`
	Coming   []time.Time `json:"coming"`
	Command  text        `json:"command"`
	Input    text        `json:"input"`
}

func (cmd *cronCommand) printComing(c *console, file crontab.File) error {
	cmd.printRemarks(c, "warning: ", file.Warnings)
	objects, now := make([]cronObject, len(file.Jobs)), time.Now()
	for i, job := range file.Jobs {
		objects[i] = cronObject{Line: job.Line, Name: text(job.Name), Schedule: calendar.Describe(job.Schedule), Command: text(job.Command), Input: text(job.Input)}
		for at := job.Schedule.Next(now); len(objects[i].Coming) < runsChecked; at = job.Schedule.Next(at) {
			objects[i].Coming = append(objects[i].Coming, at)
		}
	}
	_, err := listing[cronObject, cronObject]{
		header: []string{"LINE", "NAME", "SCHEDULE", "NEXT", "THEN", "THEN", "COMMAND"},
		object: func(o cronObject) cronObject { return o },
		row: func(o cronObject) []cell {
			row := []cell{number(o.Line), word(string(o.Name)), word(strings.TrimPrefix(o.Schedule, "cron "))}
			for _, at := range o.Coming {
				row = append(row, word(at.Format("Mon 2006-01-02 15:04")))
			}
			return append(row, note(string(o.Command)))
		},
	}.print(c, format{cmd.JSON}, each(objects))
	return err
}
