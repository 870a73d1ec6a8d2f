package crontab

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/timer/timer/internal/calendar"
)

const (
	timeFields = 5
	joiners    = ",-–" // of lists and ranges
)

var (
	startsWithTime = regexp.MustCompile(`^([\d*@?]|H\b)`)
	numberField    = regexp.MustCompile(`^[\d*?][\d*?/,#-]*$`)
	// The usual users of a system crontab, none of which is also a program.
	userField = regexp.MustCompile(`^(root|www-data|nobody|ubuntu|ec2-user)\s`)
)

// cutWord returns the first word of a text that has no space around it, and the rest.
func cutWord(text string) (word, rest string) {
	end := strings.IndexFunc(text, unicode.IsSpace)
	if end < 0 {
		return text, ""
	}
	return text[:end], strings.TrimSpace(text[end:])
}

// cutTime splits a job's line into its cron spec and the rest.
func cutTime(line string) (spec, rest string, err error) {
	first, rest := cutWord(line)
	switch word := strings.ToLower(first); {
	case word == "export":
		return "", "", errors.New("a variable is written NAME=value, without export")
	case !startsWithTime.MatchString(line):
		return "", "", fmt.Errorf("%.40q starts no job, variable or comment; a job is five time fields and a command, and a comment starts with #", first)
	case word == "@reboot":
		return "", "", errors.New("@reboot has no slot for hosts to share; run that command when the host starts")
	case word == "@every":
		return "", "", errors.New("@every is not a time in a crontab; use a step, like */5 * * * *")
	case strings.HasPrefix(word, "@"):
		return first, rest, nil
	}

	fields := []string{first}
	for len(fields) < timeFields {
		var field string
		field, rest = cutWord(rest)
		if field == "" || strings.ContainsAny(field[:1], "/.~$") {
			return "", "", fmt.Errorf("a job needs five time fields (minute, hour, day of month, month, day of week) and a command, but the line has %d", len(fields))
		}
		fields = append(fields, field)
	}
	for _, field := range fields {
		if strings.Trim(field, joiners) != field {
			return "", "", splitFieldError(field)
		}
	}
	if next, _ := cutWord(rest); numberField.MatchString(next) || isDayOfWeek(next) {
		return "", "", fmt.Errorf("%.40q is a sixth time field, and a crontab has five, with no seconds and no year", next)
	}
	return strings.Join(fields, " "), rest, nil
}

func splitFieldError(part string) error {
	return fmt.Errorf("%.40q is only part of a time field; write lists and ranges without spaces, like 1,15 or MON-FRI", part)
}

func isDayOfWeek(word string) bool {
	_, err := calendar.Cron("* * * * "+word, nil)
	return err == nil
}

// cutSchedule splits a job's line into its schedule and the rest.
func cutSchedule(line string, zone *time.Location) (calendar.Schedule, string, error) {
	spec, rest, err := cutTime(line)
	if err != nil {
		return nil, "", err
	}
	schedule, err := calendar.Cron(spec, zone)
	if err != nil {
		// Advice about the library is of no use here.
		cause, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "timer: "), ": use timer.")
		return nil, "", errors.New(cause)
	}
	return schedule, rest, nil
}

// afterTime returns what follows the time in a text that would be a job, and otherwise "".
func afterTime(text string) string {
	_, rest, _ := cutSchedule(text, nil)
	return rest
}

// checkCommand refuses what follows the time if it could only fail when it is run.
func checkCommand(text string) error {
	backslashes := len(text) - len(strings.TrimRight(text, `\`))
	first, _ := cutWord(text)
	switch {
	case text == "" || strings.ContainsAny(text[:1], "#%"):
		return errors.New("the line has a time, but no command")
	case strings.TrimLeft(first, joiners) != first:
		return splitFieldError(first)
	case userField.MatchString(text):
		return fmt.Errorf("%q is the user field of a system crontab; leave it out, since every command runs as timerd's user", first)
	case backslashes%2 == 1:
		return errors.New("the line ends in a backslash, but a crontab has no continued lines; join them, or put the command in a script")
	}
	return nil
}

// cutInput applies the rule of %: the first ends the command, each further one starts a
// line of its input, and \% is a percent sign.
func cutInput(text string) (command, input string, hasInput bool) {
	// A line has no line break of its own. A pair of backslashes escapes nothing.
	text = strings.NewReplacer(`\\`, `\\`, `\%`, "%", "%", "\n").Replace(text)
	command, input, hasInput = strings.Cut(text, "\n")
	if input != "" && !strings.HasSuffix(input, "\n") {
		input += "\n"
	}
	return command, input, hasInput
}
