package crontab

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/timer/timer/internal/backend"
)

var (
	nameComment  = regexp.MustCompile(`(?i)^name\s*:(.*)$`)
	trailingName = regexp.MustCompile(`(?i)\s#\s*name\s*:`)

	// The usual start of a command: a change of directory, and variables with plain values.
	preamble  = regexp.MustCompile(`^(cd\s+[^\s;&]+\s*(&&|;)\s*|\w+=[^\s"'\\$` + "`" + `]*\s+)*`)
	plainPath = regexp.MustCompile(`^[\w.~$/-]+$`)
)

// A pendingName is a comment's name that waits for its job.
type pendingName struct {
	line         int
	text         string
	commentedOut string // the command of a job that has followed it, but in a comment
}

// checkMeantFor refuses a name that may belong to a job which is commented out. Giving it to
// another would hand that the history and the pause, and dropping it would lose them.
func (n pendingName) checkMeantFor(command string) error {
	if n.commentedOut == "" || n.commentedOut == command {
		return nil
	}
	return fmt.Errorf("the name on line %d may be this job's, or that of the one between them which is commented out; "+
		"move it directly above this job, or put a blank line here", n.line)
}

// readComment takes what follows a #.
func (r *reader) readComment(comment string) error {
	comment = strings.TrimSpace(strings.TrimLeft(comment, "#"))
	match := nameComment.FindStringSubmatch(comment)
	if match == nil {
		if r.name.text != "" {
			r.name.commentedOut = cmp.Or(afterTime(comment), r.name.commentedOut)
		}
		return nil
	}
	r.dropName()
	name := strings.TrimSpace(match[1])
	if unquoted, err := unquote(name); err == nil {
		name = unquoted
	}
	if err := backend.CheckName("the name", name); err != nil {
		return err
	}
	r.name = pendingName{line: r.line, text: name}
	return nil
}

// dropName warns of a name that no job has taken.
func (r *reader) dropName() {
	if r.name.text != "" {
		r.warn(r.name.line, "the name is not used, since no job follows it")
	}
	r.name = pendingName{}
}

// deriveName returns the command's program and a hash of all of it, like backup.sh-3fa2c1d8.
// Names reach metrics and pages, so it leaves out the arguments, which may be secret.
// It is part of the stored format: under another name, a job would start anew.
func deriveName(command, input string) string {
	program, _ := cutWord(command[len(preamble.FindString(command)):])
	if !plainPath.MatchString(program) {
		program = "job"
	}
	hash := sha256.Sum256([]byte(command + "\n" + input))
	return fmt.Sprintf("%.40s-%x", strings.TrimLeft(path.Base(program), "-"), hash[:4])
}
