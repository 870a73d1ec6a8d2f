package crontab

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/timer/timer/internal/calendar"
)

var (
	assignment = regexp.MustCompile(`^(?:([\pL_][\pL\d_.-]*)|"([^"=]+)"|'([^'=]+)')[\s\x{a0}]*=(.*)$`)
	reference  = regexp.MustCompile(`\$\{?[A-Z_]{2,}|^~/`)
)

// readVariable takes a line that is an assignment.
func (r *reader) readVariable(text string) error {
	parts := assignment.FindStringSubmatch(text)
	name, written := parts[1]+parts[2]+parts[3], strings.TrimSpace(parts[4])
	value, err := unquote(written)
	if err != nil {
		return err
	}
	switch {
	case value == written && afterTime(afterFirstWord(value)) != "":
		return fmt.Errorf("a job follows the value of %.40s; put the variable on a line of its own, or its value in quotes", name)
	case value == written && strings.Contains(value, " #"):
		r.warn(r.line, "what follows # is part of the value; put a comment on a line of its own")
	case reference.MatchString(value):
		r.warn(r.line, "a crontab does not expand $NAME or ~ in a value; write it out in full")
	}

	switch name {
	case "CRON_TZ":
		err = r.setZone(value)
	case "SHELL":
		r.shell = value
	case "HOME":
		r.home = value
	case "TZ":
		r.unusedTZ = Remark{r.line, value}
	case "MAILTO":
		if value != "" {
			r.warn(r.line, "no mail is sent: output goes to the log, and a failure makes the job failing")
		}
	case "RANDOM_DELAY":
		r.warn(r.line, "RANDOM_DELAY has no effect")
	default:
		if strings.EqualFold(name, "CRON_TZ") {
			r.warn(r.line, "only CRON_TZ, in capitals, sets the zone of the times")
		}
	}
	r.unusedVariable = cmp.Or(r.unusedVariable, r.line)
	r.variables = append(r.variables, name+"="+value)
	return err
}

// warnOfTZ warns of a TZ above this job that is not the zone of its times.
func (r *reader) warnOfTZ() {
	if r.unusedTZ.Text != "" && r.unusedTZ.Text != r.zone.String() {
		r.warn(r.unusedTZ.Line, "TZ is only passed to the commands; the zone of the times is set by CRON_TZ")
	}
	r.unusedTZ = Remark{}
}

func afterFirstWord(text string) string {
	_, rest := cutWord(text)
	return rest
}

// unquote takes off the quotes that keep the spaces around a value.
func unquote(value string) (string, error) {
	if value == "" || value[0] != '"' && value[0] != '\'' {
		return value, nil
	}
	if len(value) < 2 || value[len(value)-1] != value[0] {
		return "", errors.New("the value starts with a quote, and does not end with it; a comment needs a line of its own")
	}
	return value[1 : len(value)-1], nil
}

// setZone sets the zone of the lines that follow. An empty name restores the default.
func (r *reader) setZone(name string) error {
	if name == "" {
		r.zone = r.defaultZone
		return nil
	}
	if strings.ContainsFunc(name, unicode.IsSpace) {
		return fmt.Errorf("CRON_TZ is %.60q, but a zone is one word, like America/New_York", name)
	}
	zone, err := calendar.LoadZone(name)
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), ", and import") // timerd has the zones built in
		return errors.New(cause)
	}
	r.zone = zone
	return calendar.CheckLocal(zone)
}
