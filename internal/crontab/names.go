package crontab

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/timer/timer/internal/backend"
)

var (
	nameComment = regexp.MustCompile(`(?i)^name\s*:(.*)$`)
	timeWord    = regexp.MustCompile(`^([\d*][\d*/,-]*|@[a-z]+)$`)

	// The usual start of a command: a change of directory, and variables with plain values.
	preamble  = regexp.MustCompile(`^(cd\s+[^\s;&]+\s*(&&|;)\s*|\w+=[^\s"'\\$` + "`" + `]*\s+)*`)
	plainPath = regexp.MustCompile(`^[\w.~$/-]+$`)
)

// readComment takes what follows a #.
func (r *reader) readComment(comment string) error {
	comment = strings.TrimSpace(strings.TrimLeft(comment, "#"))
	match := nameComment.FindStringSubmatch(comment)
	if match == nil {
		if looksLikeJob(comment) {
			r.name = Remark{} // it goes with its job, or the next would take over that one's history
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
	r.name = Remark{r.line, name}
	return nil
}

// dropName warns of a name that no job has taken.
func (r *reader) dropName() {
	if r.name.Text != "" {
		r.warn(r.name.Line, "the name is not used, since no job follows it")
	}
	r.name = Remark{}
}

// looksLikeJob reports whether text starts with a time, and has more.
func looksLikeJob(text string) bool {
	words := strings.Fields(text)
	if len(words) > 1 && strings.HasPrefix(text, "@") {
		return timeWord.MatchString(words[0])
	}
	return len(words) > timeFields && timeWord.MatchString(words[0]) && timeWord.MatchString(words[1])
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
