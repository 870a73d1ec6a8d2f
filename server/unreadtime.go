package server

import (
	"bytes"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/timer/timer/internal/display"
)

// fieldsOf yields the fields of a JSON object, one at a time. A value lasts until the next.
func fieldsOf(object jsontext.Value) iter.Seq2[string, jsontext.Value] {
	return func(yield func(string, jsontext.Value) bool) {
		if object.Kind() != '{' {
			return
		}
		d := jsontext.NewDecoder(bytes.NewBuffer(object), leniently)
		for _, err := d.ReadToken(); err == nil && d.PeekKind() == '"'; {
			token, _ := d.ReadToken() // the body has been decoded before
			name := token.String()
			value, err := d.ReadValue()
			if err != nil || !yield(name, value) {
				return
			}
		}
	}
}

// checkMeansNow refuses a job without a time if its request seems to give one in a
// way that is not read. It would otherwise run at once.
func checkMeansNow(unknown jsontext.Value, query url.Values, header http.Header) error {
	const hint = "so the job would run at once; give exec_time or delay in the body"
	if name := timeField(unknown, true); name != "" {
		return invalid("the field %.80q is not known, %s", name, hint)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if givesATime(name, query.Get(name)) && !strings.EqualFold(name, "queue") {
			return invalid("%.40q is not read from the query, %s", name, hint)
		}
	}
	for _, name := range []string{"Delay", "X-Delay", "X-Exec-Time"} {
		if header[name] != nil {
			return invalid("the header %s is not read, %s", name, hint)
		}
	}
	return nil
}

// timeField returns the name of a field that is set and gives a time, or "". It looks
// inside objects too if nested, since other queues take their options so.
func timeField(object jsontext.Value, nested bool) string {
	for name, value := range fieldsOf(object) {
		text := strings.Trim(string(value[:min(len(value), 80)]), `"`)
		if !slices.Contains([]string{"null", "0", "", "false"}, text) && givesATime(name, text) {
			return name
		}
		if !nested {
			continue
		}
		if inner := timeField(value, false); inner != "" {
			return name + "." + inner
		}
	}
	return ""
}

// These are compiled once and never change.
var (
	wordInName = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)

	// timeWord says when something is to happen, and otherWord that a time is not that.
	timeWord = regexp.MustCompile(`^(` +
		`(run|exec|execute|execution|fire|send|start|deliver|trigger|process|available|due)(at|in|after|time|date|on)|` +
		`at|in|after|when|until|later|due|eta|countdown|wait|sleep|defer(red)?|postpone|notbefore|before|nbf|ttl|` +
		`delay[a-z]*|sched[a-z]*|cron|every|interval|repeat|time|ts|timestamp|date|datetime|epoch|unix|` +
		`exec(ute)?(timestamp)?|next|deadline|duration|ms|millis|milliseconds|secs?|seconds?|mins?|minutes?|hours?|days?|weeks?|months?)$`)

	// timeValue starts as a date does, or is a duration with its unit.
	timeValue = regexp.MustCompile(`^(\d{4}-\d\d-\d\d|\d+ ?(ms|[smhd]|secs?|seconds?|mins?|minutes?|hours?|days?|weeks?)(\d|$))`)

	otherWord = regexp.MustCompile(`^(created?|updated?|modified|sent|occurred|received|enqueued|queued|issued|` +
		`expir[a-z]*|timeout|zone|retry|retries|backoff|max|opt|logged|signed|birth)$`)
)

// givesATime reports whether a name, in any case or slightly misspelt, is that of a due time,
// or its value is a duration or a coming date.
func givesATime(name, value string) bool {
	words := wordInName.FindAllString(name[:min(len(name), 80)], -1)
	for i, word := range words {
		words[i] = strings.ToLower(word)
	}
	if slices.ContainsFunc(words, otherWord.MatchString) {
		return false
	}
	joined := strings.Join(words, "")
	if timeValue.MatchString(value) {
		date, err := time.Parse(time.DateOnly, value[:min(len(value), len(time.DateOnly))])
		if err != nil || time.Since(date) < 24*time.Hour {
			return true
		}
	}
	return slices.ContainsFunc(append(words, joined), timeWord.MatchString) || isTypoOf("exectime", joined) || isTypoOf("delay", joined)
}

// isTypoOf reports whether typed has the word's first letter, and is the word but for one typo.
func isTypoOf(word, typed string) bool {
	return typed != "" && typed[0] == word[0] && display.OneTypoApart(word, typed)
}
