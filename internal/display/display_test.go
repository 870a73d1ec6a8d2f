package display_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
)

func TestTextEscapesWhatWouldActOrHide(t *testing.T) {
	for in, want := range map[string]string{
		"plain <b> \\ \"":    `plain <b> \ "`,
		"\x1b[2J\r\n\t\x7f":  `\x1b[2J\r\n\t\x7f`,
		"\u009b31m":          `\u009b31m`,
		"a\u202eb\u2066c":    `a\u202eb\u2066c`,
		"\u2028\U000e0041":   `\u2028\U000e0041`,
		"a\xff\xc3":          `a\xff\xc3`,
		"größe 日本 \ufffd":    "größe 日本 \ufffd",
		"👩\u200d💻 می\u200cر": "👩\u200d💻 می\u200cر",
	} {
		assert.Equal(t, want, display.Text(in))
	}
	assert.Equal(t, "a\n\tb\\r\\x1b", display.Lines("a\n\tb\r\x1b"))
	assert.Equal(t, "\x1b\\xff", display.ValidUTF8("\x1b\xff"))
	assert.Equal(t, `C:\dir\`, display.Unescape(`C:\dir\`))
}

func TestAnyTextComesOutPrintableAndCanBeTypedBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", `"`, "'", " ", "é", "日", "😀", "\x00", "\x1b", "\n", "\xff", "\xe2", "\x80", "\u0085", "\u202e", "\U000e0001"}
	for range 2000 {
		var b strings.Builder
		for range rng.IntN(30) {
			b.WriteString(pieces[rng.IntN(len(pieces))])
		}
		in, n := b.String(), 1+rng.IntN(20)
		out, clipped := display.Text(in), display.Clip(in, n)
		require.True(t, utf8.ValidString(out) && !strings.ContainsFunc(out, display.Hidden), "%q", out)
		require.Equal(t, in, display.Unescape(out))
		require.Equal(t, min(n, utf8.RuneCountInString(out)), utf8.RuneCountInString(clipped))
		require.True(t, strings.HasPrefix(out, strings.TrimSuffix(clipped, "…")), "%q from %q", clipped, out)
	}
}

func TestPayloadIndentsJSONUnlessThatWouldExplode(t *testing.T) {
	assert.Equal(t, "{\n  \"n\": 12345678901234567890\n}", display.Payload([]byte(`{"n":12345678901234567890}`)))
	assert.Equal(t, "[\n  \"\\\"[[[[[[[[[[[[[[[[[[[[\"\n]", display.Payload([]byte(`["\"[[[[[[[[[[[[[[[[[[[["]`)))
	assert.Equal(t, `not json\x00`, display.Payload([]byte("not json\x00")))
	deep := strings.Repeat("[", 9000) + strings.Repeat("]", 9000)
	assert.Equal(t, deep, display.Payload([]byte(deep)))
}

func TestNumbersAndTimesInWords(t *testing.T) {
	for n, want := range map[int]string{0: "0", 999: "999", 1000: "1,000", -123456: "-123,456", 1234567: "1,234,567"} {
		assert.Equal(t, want, display.Count(n))
	}
	assert.Equal(t, "1 task", display.Plural(1, "task"))
	assert.Equal(t, "0 tasks", display.Plural(0, "task"))

	for d, want := range map[time.Duration]string{
		0: "0s", time.Microsecond: "<1ms", 340500 * time.Microsecond: "340ms", -2550 * time.Millisecond: "2.5s",
		time.Minute - 1: "59s", 310 * time.Second: "5m 10s", 3*time.Hour + time.Second: "3h", 52 * time.Hour: "2d 4h",
		math.MinInt64: "292y 171d",
	} {
		assert.Equal(t, want, display.Duration(d))
	}
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for at, want := range map[time.Time]string{
		{}: "never", now.Add(time.Millisecond): "now", now.Add(time.Hour - time.Millisecond): "in 1h",
		now.Add(-90 * time.Second): "1m 30s ago", now.AddDate(1000, 0, 0): "in the year 3026",
	} {
		assert.Equal(t, want, display.Relative(at, now))
	}
}

func TestFailuresAndLagComeFirst(t *testing.T) {
	then, later := time.Unix(1000, 0), time.Unix(2000, 0)
	coming := []time.Time{later}
	jobs := []display.Job{display.Assess(timer.Status{Name: "z", Unreadable: true}, errors.New("damaged"))}
	for _, s := range []timer.Status{
		{Name: "y", Coming: coming, LastSuccess: then, LastFailure: later},
		{Name: "x", Kind: timer.KindWindow, Coming: coming, Lag: time.Hour},
		{Name: "w", Kind: timer.KindTimer, Coming: coming, Lag: time.Minute, Running: true},
		{Name: "v", Coming: coming, Paused: true, LastFailure: later},
		{Name: "b", Coming: coming, LastSuccess: later, LastFailure: then},
		{Name: "c", Coming: coming, Running: true},
		{Name: "d", Kind: timer.KindSchedule, Coming: coming, Lag: time.Minute},
		{Name: "a", LastSuccess: then},
	} {
		jobs = append(jobs, display.Assess(s, nil))
	}
	slices.Reverse(jobs)
	slices.SortFunc(jobs, display.WorstFirst)
	var got []string
	for _, j := range jobs {
		got = append(got, j.Name+" "+string(j.Health))
		assert.Equal(t, j.Name >= "w", j.Health.NeedsAttention(), j.Name)
	}
	assert.Equal(t, []string{"z unreadable", "y failing", "x late", "w late", "v paused", "b ok", "c running", "d new", "a ended"}, got)
}
