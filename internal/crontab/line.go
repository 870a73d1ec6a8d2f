package crontab

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

const timeFields = 5

var (
	startsWithTime = regexp.MustCompile(`^([\d*@?]|H\b)`)
	// A word that is a day of the week or a year is no command.
	extraField = regexp.MustCompile(`(?i)^(\d|[*?]|sun|mon|tue|wed|thu|fri|sat)([\d*?/,#l-]|sun|mon|tue|wed|thu|fri|sat|day|sday|nesday|rsday|urday)*$`)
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
	for len(fields) < timeFields && rest != "" {
		var field string
		field, rest = cutWord(rest)
		fields = append(fields, field)
	}
	next, _ := cutWord(rest)
	for _, field := range append(fields, next) {
		if strings.Trim(field, ",-–") != field {
			return "", "", fmt.Errorf("%.40q is only part of a time field; write lists and ranges without spaces, like 1,15 or MON-FRI", field)
		}
	}
	switch {
	case len(fields) < timeFields:
		return "", "", errors.New("a job needs five time fields (minute, hour, day of month, month, day of week) and a command")
	case extraField.MatchString(next):
		return "", "", fmt.Errorf("%.40q is a sixth time field, and a crontab has five, with no seconds and no year", next)
	}
	return strings.Join(fields, " "), rest, nil
}

// checkCommand refuses what follows the time if it could only fail when it is run.
func checkCommand(text string) error {
	backslashes := len(text) - len(strings.TrimRight(text, `\`))
	switch {
	case userField.MatchString(text):
		user, _ := cutWord(text)
		return fmt.Errorf("%q is the user field of a system crontab; leave it out, since every command runs as timerd's user", user)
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
