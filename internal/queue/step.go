package queue

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/script"
)

//go:embed step.lua
var stepLua string

var stepScript = script.Once(queueLua, serveLua, changeLua, stepLua)

// A Claim is a task and the lease on it.
type Claim struct {
	Task
	Token int64

	stamp       *backend.Stamp
	withheld    bool  // its payload has yet to be read
	revocations int64 // how many its consumer had heard of before it asked
}

// An ending says how a run ended, in the words of step.lua.
type ending struct {
	id    string
	token int64
	how   string
}

const (
	endDone = ""
	endAck  = "ack"  // done, provided that the lease has not lapsed
	endBack = "back" // hand back, at no cost in attempts
)

func endAfter(verb string, d time.Duration, text string) string {
	return verb + " " + strconv.FormatInt(micros(max(d, 0)), 10) + " " + text
}

func endDead(why error) string { return endAfter("dead", 0, reason(why)) }

// The answers to an ending.
const (
	recorded   = 'k'
	superseded = 's' // the task was cancelled or replaced, so the result is moot
	notHeld    = '-'
	damaged    = '!'
)

// A step is a call of step.lua. It ends runs, claims tasks, or both.
type step struct {
	endings []ending
	want    int
	lease   time.Duration

	answers string
	claims  []Claim
	stale   []Claim       // claimed, but cancelled or replaced before a resend told us
	notices []error       // tasks that died in the script, or are damaged
	wait    time.Duration // until it is time to look again
}

// limits are what the script needs of a worker's settings. Zero is no limit.
type limits struct {
	attempts           int
	lateness, keepDead time.Duration
}

func (c *consumer) stepProtocol() batch.Protocol[*step] {
	return batch.Protocol[*step]{
		Script: stepScript,
		Encode: c.encodeSteps,
		Decode: c.decodeSteps,
		Size:   func(s *step) (items, bytes int) { return max(len(s.endings), s.want), 0 },
		Abandoned: func(s *step) {
			c.backend.Go(func() {
				c.handBack(context.Background(), slices.Concat(s.claims, s.stale))
				c.reportAll(s.notices)
			})
		},
	}
}

func (c *consumer) encodeSteps(r *script.Request, steps []*step) {
	c.begin(r)
	r.Int(int64(c.limits.attempts))
	r.Int(micros(c.limits.lateness))
	r.Int(micros(c.limits.keepDead))
	ended := 0
	for _, s := range steps {
		ended += len(s.endings)
	}
	r.Int(int64(ended))
	for _, s := range steps {
		for _, e := range s.endings {
			r.Text(e.id)
		}
	}
	for _, s := range steps {
		for _, e := range s.endings {
			var digits [20]byte
			r.Text("r " + string(strconv.AppendInt(digits[:0], e.token, 10)) + " " + e.how)
		}
	}
	want := 0
	for i, s := range steps {
		want += s.want
		if want > 0 && (i == len(steps)-1 || steps[i+1].lease != s.lease) {
			r.Int(micros(s.lease))
			r.Int(int64(want))
			want = 0
		}
	}
}

func (c *consumer) decodeSteps(r script.Reply, steps []*step) error {
	text, _ := body(r)
	answers, text, _ := strings.Cut(text, " ")
	numbers, err := parseNumbers(text)
	if err != nil || len(numbers) != 4 || len(r.Extra)%3 != 0 {
		return errReply
	}
	stamp, wait := r.Stamp, backstop
	if numbers[3] != 0 {
		wait = min(wait, stamp.Until(time.UnixMicro(numbers[3])))
	}
	// The nth claim has the token base+n, and belongs to the nth that was wanted.
	base, owners := numbers[0], make([]*step, 0, len(steps))
	for _, s := range steps {
		if len(answers) < len(s.endings) {
			return errReply
		}
		s.answers, answers, s.wait = answers[:len(s.endings)], answers[len(s.endings):], wait
		for range s.want {
			owners = append(owners, s)
		}
	}
	if len(owners) == 0 && len(r.Extra) > 0 {
		return errReply
	}
	for fields := range slices.Chunk(r.Extra, 3) {
		id := fields[0]
		text, withheld := strings.CutPrefix(fields[1], "~")
		rec, err := decodeRecord(id, text)
		if err == nil && rec.phase == phaseDead {
			err = deadError(rec.Attempt, errors.New(rec.LastError))
		}
		if err != nil {
			owners[0].notices = append(owners[0].notices, c.Wrap(id, err))
			continue
		}
		n := rec.token - base - 1
		if n < 0 || n >= int64(len(owners)) {
			return errReply
		}
		rec.Payload = fields[2]
		s, claim := owners[n], Claim{Task: rec.Task, Token: rec.token, stamp: &stamp, withheld: withheld}
		if rec.phase == phaseRunning {
			s.claims = append(s.claims, claim)
		} else {
			s.stale = append(s.stale, claim)
		}
	}
	return nil
}

func deadError(attempts int, reason error) error {
	if attempts == 0 {
		return fmt.Errorf("dead without an attempt: %w", reason)
	}
	return fmt.Errorf("dead after attempt %d: %w", attempts, reason)
}
