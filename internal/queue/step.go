package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/script"
	"github.com/timer/timer/internal/slots"
)

const (
	// MaxClaims is how many tasks one step can claim.
	MaxClaims = batch.MaxItems

	// MaxSleep is the longest [Step.Wait], and so the longest that pub/sub is trusted.
	MaxSleep = 15 * time.Second

	// mendEvery is how often a Stepper checks that no task has lost its entry.
	mendEvery = 10 * time.Second
)

// Rules are what the script needs of a worker's settings. Zero is no limit, and for
// KeepDone not at all.
type Rules struct {
	MaxAttempts                     int
	MaxLateness, KeepDead, KeepDone time.Duration
}

// A Step ends runs, claims tasks, or both.
type Step struct {
	Endings   []Ending
	Want      int // at most MaxClaims
	Lease     time.Duration
	TellCrowd bool // see [Listener.Taken]

	Claims  []Claim
	Notices []Notice
	Wait    time.Duration // until it is time to look again

	answers string
	stale   []Claim // claimed, but cancelled or replaced before a resend told us
}

// Answer returns what came of the nth ending.
func (s *Step) Answer(n int) Answer { return Answer(s.answers[n]) }

// A Notice is something to report that a step came across: a task that died in it or
// is damaged, or without an ID a wrong clock.
type Notice struct {
	ID      string
	Attempt int
	Dead    bool
	Err     error
}

// A Stepper makes the steps of one worker or poller. Those that overlap share a call.
type Stepper struct {
	queue  *Queue
	rules  Rules
	report func([]Notice)
	steps  *batch.Batcher[*Step]

	made       time.Time
	mendAt     atomic.Int64 // how long after that
	mendCursor atomic.Int64
}

// NewStepper returns a Stepper. Report gets the notices of steps whose callers have left.
func (q *Queue) NewStepper(rules Rules, report func([]Notice)) *Stepper {
	st := &Stepper{queue: q, rules: rules, report: report, made: time.Now()}
	st.steps = batch.New(q.store.Sender(), batch.Protocol[*Step]{
		Script:    q.scripts.step,
		Encode:    st.encode,
		Decode:    st.decode,
		Size:      func(s *Step) (items, bytes int) { return max(len(s.Endings), s.Want), 0 },
		Abandoned: st.abandoned,
	})
	return st
}

// Do makes a step. Its claims and notices are the caller's to see to, unless it
// returns an error.
func (st *Stepper) Do(ctx context.Context, s *Step) error {
	if err := send(ctx, st.queue, st.steps, s); err != nil {
		return err
	}
	// The answer to a resend lists them by id.
	slices.SortFunc(s.Claims, func(a, b Claim) int { return cmp.Compare(a.Token, b.Token) })
	if stale := s.stale; len(stale) > 0 {
		st.queue.backend.Go(func() { st.HandBack(context.Background(), stale...) })
	}
	return nil
}

// End records any number of endings, and returns how many of them held their lease.
// They need not come from claims of this process.
func (st *Stepper) End(ctx context.Context, endings []Ending) (held int, err error) {
	for part := range slices.Chunk(endings, batch.MaxItems) {
		for len(part) > 0 {
			s := &Step{Endings: part}
			if err := st.Do(ctx, s); err != nil {
				return held, st.queue.Wrap("", err)
			}
			var lacking []Ending
			for i, e := range part {
				if answer := s.Answer(i); answer == needsNextSlot {
					lacking = append(lacking, e)
				} else if answer.Err() == nil {
					held++
				}
			}
			part, err = st.queue.withNextSlots(ctx, lacking)
			if err != nil {
				return held, err
			}
		}
	}
	return held, nil
}

// HandBack frees claims that nobody will run. If it fails, their leases lapse.
func (st *Stepper) HandBack(ctx context.Context, claims ...Claim) {
	if _, err := st.End(ctx, End(HandedBack, claims...)); err != nil {
		st.queue.backend.LogOutage(err)
	}
}

func (st *Stepper) abandoned(s *Step) {
	st.queue.backend.Go(func() {
		st.HandBack(context.Background(), slices.Concat(s.Claims, s.stale)...)
		st.report(s.Notices)
	})
}

func (st *Stepper) encode(r *script.Request, steps []*Step) {
	q := st.queue
	ended, wanted, crowdLabel := 0, 0, ""
	allKeys := !q.hasFormat1.Load() || st.rules.KeepDone > 0
	for _, s := range steps {
		ended += len(s.Endings)
		wanted += s.Want
		allKeys = allKeys || slices.ContainsFunc(s.Endings, func(e Ending) bool { return e.Result.needsFormat2() })
		if s.TellCrowd {
			crowdLabel = q.database()
		}
	}
	mendCursor := ""
	if wanted > 0 {
		mendCursor = st.startMending()
	}

	q.addKeys(r, allKeys || mendCursor != "")
	r.Int(int64(st.rules.MaxAttempts))
	for _, d := range [...]time.Duration{st.rules.MaxLateness, st.rules.KeepDead, st.rules.KeepDone, q.backend.LeaseTTL} {
		r.Int(micros(d))
	}
	r.Text(mendCursor)
	r.Text(crowdLabel)
	r.Int(int64(ended))
	for _, s := range steps {
		for _, e := range s.Endings {
			r.Text(e.ID)
		}
	}
	for _, s := range steps {
		for _, e := range s.Endings {
			r.Text(e.String())
		}
	}
	want := 0
	for i, s := range steps {
		want += s.Want
		if want > 0 && (i == len(steps)-1 || steps[i+1].Lease != s.Lease) {
			r.Int(micros(s.Lease))
			r.Int(int64(want))
			want = 0
		}
	}
}

// startMending returns the cursor for mend in upkeep.lua, if it is time for that.
func (st *Stepper) startMending() string {
	at, now := st.mendAt.Load(), time.Since(st.made)
	if now < time.Duration(at) || !st.mendAt.CompareAndSwap(at, int64(now+mendEvery)) {
		return ""
	}
	st.queue.removeUnusedQueues()
	return strconv.FormatInt(st.mendCursor.Swap(0), 10)
}

func (st *Stepper) decode(r script.Reply, steps []*Step) error {
	text, _, err := st.queue.readStatus(r)
	if err != nil {
		return err
	}
	answers, text, _ := strings.Cut(text, " ")
	numbers, err := parseNumbers(text)
	if err != nil || len(numbers) != 6 || len(r.Extra)%3 != 0 {
		return errReply
	}
	base, wake, clockAhead, mendCursor := numbers[0], numbers[3], numbers[4], numbers[5]
	if mendCursor != 0 {
		st.mendCursor.Store(mendCursor)
		st.mendAt.Store(0)
	}
	wait := MaxSleep
	if wake != 0 {
		wait = min(wait, r.Until(time.UnixMicro(wake)))
	}

	// The nth claim has the token base+n, and belongs to the nth that was wanted.
	owners := make([]*Step, 0, len(steps))
	for _, s := range steps {
		if len(answers) < len(s.Endings) {
			return errReply
		}
		s.answers, s.Wait = answers[:len(s.Endings)], wait
		answers = answers[len(s.Endings):]
		for range s.Want {
			owners = append(owners, s)
		}
	}
	if len(owners) == 0 {
		return nil
	}
	if len(r.Extra) > 0 {
		st.queue.stayIndexed()
	}
	if clockAhead != 0 {
		report := slots.ClockReport(duration(clockAhead), "leases, limits and schedules count from now; tasks that run once keep their due times")
		owners[0].Notices = append(owners[0].Notices, Notice{Err: report})
	}
	return shareOut(r, base, owners)
}

// shareOut gives the tasks in a reply to the steps that wanted them.
func shareOut(r script.Reply, base int64, owners []*Step) error {
	stamp := r.Stamp
	for parts := range slices.Chunk(r.Extra, 3) {
		id, payload := parts[0], parts[2]
		text, withheld := strings.CutPrefix(parts[1], "~")
		rec, err := decodeRecord(id, text)
		if err == nil && rec.phase == phaseDead {
			err = errors.New(rec.LastError)
		}
		if err != nil {
			owners[0].Notices = append(owners[0].Notices, Notice{ID: id, Attempt: rec.Attempt, Dead: rec.phase == phaseDead, Err: err})
			continue
		}
		n := rec.token - base - 1
		if n < 0 || n >= int64(len(owners)) {
			return errReply
		}
		claim := Claim{Task: rec.Task, Token: rec.token, Planned: rec.Due, Stamp: &stamp, withheld: withheld}
		claim.Payload = payload
		if claim.LastError == reasonReserved {
			claim.Alone, claim.Attempt, claim.LastError = true, claim.Attempt+1, reasonLapsed
		}
		if s := owners[n]; rec.phase == phaseRunning {
			s.Claims = append(s.Claims, claim)
		} else {
			s.stale = append(s.stale, claim)
		}
	}
	return nil
}
