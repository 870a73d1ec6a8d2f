package server

import (
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// unknownFields are the fields of a body that its route does not take.
type unknownFields map[string]jsontext.Value

// checkMeansNow refuses a job without a time if its request seems to give one in a
// way that is not read. It would otherwise run at once.
func checkMeansNow(fields unknownFields, query url.Values, header http.Header) error {
	const hint = "so the job would run at once; give exec_time or delay in the body"
	if name := fields.timeField(true); name != "" {
		return invalid("the field %.80q is not known, %s", name, hint)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if namesATime(name) {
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

// timeField returns the name of a field that is set and names a time, or "". It looks
// inside objects too if nested, since other queues take their options so.
func (fields unknownFields) timeField(nested bool) string {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		value := fields[name]
		if namesATime(name) && !slices.Contains([]string{"null", "0", `""`, "false"}, string(value)) {
			return name
		}
		var inside unknownFields
		if nested && value.Kind() == '{' && json.Unmarshal(value, &inside, leniently) == nil {
			if inner := inside.timeField(false); inner != "" {
				return name + "." + inner
			}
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
		`ms|millis|milliseconds|secs?|seconds|mins|minutes|hours|days)$`)
	otherWord = regexp.MustCompile(`^(created?|updated?|modified|sent|occurred|received|enqueued|queued|issued|` +
		`expir[a-z]*|timeout|zone|retry|retries|backoff|max|opt|logged|signed|birth)$`)
)

// namesATime reports whether a name, in any case or slightly misspelt, is that of a due time.
func namesATime(name string) bool {
	words := wordInName.FindAllString(name[:min(len(name), 80)], -1)
	for i, word := range words {
		words[i] = strings.ToLower(word)
	}
	if slices.ContainsFunc(words, otherWord.MatchString) {
		return false
	}
	joined := strings.Join(words, "")
	return slices.ContainsFunc(words, timeWord.MatchString) || isTypoOf("exectime", joined) || isTypoOf("delay", joined)
}

// isTypoOf reports whether typed has the word's first letter, and is the word but for one
// letter that is wrong, extra or missing, or two that are swapped.
func isTypoOf(word, typed string) bool {
	if typed == "" || typed[0] != word[0] {
		return false
	}
	for word != "" && typed != "" && word[0] == typed[0] {
		word, typed = word[1:], typed[1:]
	}
	for word != "" && typed != "" && word[len(word)-1] == typed[len(typed)-1] {
		word, typed = word[:len(word)-1], typed[:len(typed)-1]
	}
	return len(word) <= 1 && len(typed) <= 1 || len(word) == 2 && typed == word[1:]+word[:1]
}
