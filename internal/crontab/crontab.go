// Package crontab reads a user's crontab, as crontab(5) describes it.
package crontab

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/timer/timer/internal/calendar"
)

// The limits of a crontab.
const (
	MaxBytes     = 1 << 20
	MaxLineBytes = 32 << 10
	MaxJobs      = 10_000

	// maxRemarks is how many problems, and how many warnings, are worth reading.
	maxRemarks = 20
)

// A File is what a crontab says.
type File struct {
	Jobs []Job
	// Problems are the first lines that are wrong. With any, no job is to be run.
	Problems []Remark
	// Warnings are the first lines that are sound, but seldom do what their author meant.
	Warnings []Remark
}

// A Job is one line with a time and a command.
type Job struct {
	Line     int
	Name     string
	Schedule calendar.Schedule
	Command  string
	Input    string // the command's standard input

	// Variables are those set above the line, as NAME=value. The last of a name counts.
	Variables []string
	Shell     string
	Home      string // empty unless the crontab sets HOME
}

// A Remark is about one line.
type Remark struct {
	Line int
	Text string
}

// A reader is the state between one line and the next.
type reader struct {
	file        File
	defaultZone *time.Location
	namedOn     map[string]int // the line of each job

	line           int
	zone           *time.Location
	variables      []string
	shell, home    string
	name           pendingName
	unusedTZ       Remark // the line and value of a TZ that no job has followed yet
	unusedVariable int    // the line of the first variable that no job has followed yet
}

// Read reads a crontab whose times are in zone, unless it says otherwise. It returns an
// error for what is wrong with the file as a whole.
func Read(from io.Reader, zone *time.Location) (File, error) {
	text, err := readText(from)
	if err != nil {
		return File{}, err
	}
	r := reader{defaultZone: zone, zone: zone, namedOn: make(map[string]int)}
	for line := range strings.Lines(text) {
		r.line++
		if err := r.readLine(strings.TrimRight(line, "\r\n")); err != nil {
			r.file.Problems = append(r.file.Problems, Remark{r.line, err.Error()})
		}
		if len(r.file.Jobs) > MaxJobs {
			return File{}, fmt.Errorf("it has more than %d jobs, which is the limit", MaxJobs)
		}
		if len(r.file.Problems) == maxRemarks {
			return r.file, nil
		}
	}
	r.dropName()
	if r.unusedVariable > 0 {
		r.warn(r.unusedVariable, "a variable applies only to the jobs below it, and there is none")
	}
	if len(r.file.Jobs)+len(r.file.Problems) == 0 {
		return File{}, errors.New("it has no job; a job is a line like: 30 2 * * * /usr/local/bin/backup")
	}
	return r.file, nil
}

func readText(from io.Reader) (string, error) {
	raw, err := io.ReadAll(io.LimitReader(from, MaxBytes+1))
	if err != nil {
		return "", err
	}
	if len(raw) > MaxBytes {
		return "", errors.New("it is larger than 1 MiB, which is the limit")
	}
	text, _, err := transform.String(unicode.BOMOverride(encoding.Nop.NewDecoder()), string(raw))
	switch {
	case err != nil, strings.Contains(text, "\x00"):
		return "", errors.New("it is not text; save it as UTF-8")
	case !strings.Contains(strings.TrimRight(text, "\n"), "\n"):
		return strings.ReplaceAll(text, "\r", "\n"), nil
	}
	return text, nil
}

func (r *reader) readLine(line string) error {
	// A byte order mark is left in the middle of files that were joined.
	text := strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
	comment, isComment := strings.CutPrefix(text, "#")
	switch {
	case len(line) > MaxLineBytes:
		return errors.New("the line is longer than 32 KiB, which is the limit; put the command in a script")
	case strings.Contains(text, "\r"):
		return errors.New("the line has a carriage return inside it; save the file with one kind of line ending")
	case text == "":
		if r.name.commentedOut != "" {
			r.dropName()
		}
		return nil
	case isComment:
		return r.readComment(comment)
	case assignment.MatchString(text):
		return r.readVariable(text)
	}
	return r.readJob(text)
}

func (r *reader) readJob(text string) error {
	named := r.name
	r.name = pendingName{}
	r.unusedVariable = 0
	schedule, rest, err := cutSchedule(text, r.zone)
	if err != nil {
		return err
	}
	if err := cmp.Or(checkCommand(rest), named.checkMeantFor(rest)); err != nil {
		return err
	}
	command, input, hasInput := cutInput(rest)
	r.warnOfTZ()
	if trailingName.MatchString(command) {
		r.warn(r.line, "a name goes on a line of its own, above its job")
	}
	if hasInput {
		r.warn(r.line, `% ends the command, and what follows is its input; for a percent sign, write \%`)
	}
	if strings.ContainsAny(command, "\u00a0‘’“”") {
		r.warn(r.line, "the command has a curly quote or a no-break space, which the shell takes for a letter")
	}

	name := cmp.Or(named.text, deriveName(command, input))
	if first, taken := r.namedOn[name]; taken {
		return fmt.Errorf(`the job on line %d is called %q too; give each its own name, with a comment like "# name: backup" above it`, first, name)
	}
	r.namedOn[name] = r.line
	r.file.Jobs = append(r.file.Jobs, Job{
		Line: r.line, Name: name, Schedule: schedule, Command: command, Input: input,
		Variables: slices.Clip(r.variables), Shell: cmp.Or(r.shell, "/bin/sh"), Home: r.home,
	})
	return nil
}

func (r *reader) warn(line int, text string) {
	if len(r.file.Warnings) < maxRemarks {
		r.file.Warnings = append(r.file.Warnings, Remark{line, text})
	}
}
