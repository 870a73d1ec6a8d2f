package turn

import (
	"encoding/json"
	"maps"
	"time"
)

// An annex holds what a record's body has no field for. It is a JSON object in a key
// of its own, which is written together with the record, and exists only while it
// has something to say. Most looks and swaps never touch it.
//
// A process that knows only the record may change that at any time. So each entry
// names the facts of the record that it rests on, and is void without them.
type annex struct {
	Retry       *retry        `json:"retry,omitzero"`
	Backfills   []backfill    `json:"backfills,omitempty"`
	Skipped     *skippedSlot  `json:"skipped,omitzero"`
	Interrupted *interruption `json:"interrupted,omitzero"`
	Rewound     *formerPlace  `json:"rewound,omitzero"`
	Displaced   *displacement `json:"displaced,omitzero"`

	// ExtraTook is how long the last run took, if it was an extra one and backfills
	// have to fit between slots that may not be late.
	ExtraTook time.Duration `json:"extra_took_ns,omitzero"`

	// ClockReported is the time of writing, ahead of the present, that has been reported.
	ClockReported time.Time `json:"clock_reported,omitzero"`

	unknown map[string]json.RawMessage // the fields of later versions
}

// A retry counts the failed attempts at the record's claim.
type retry struct {
	Slot     time.Time `json:"slot"`
	Extra    bool      `json:"extra,omitzero"`
	Failures int       `json:"failures"`
	At       time.Time `json:"at"` // of the next attempt
}

// A backfill is a request for an extra run with a past slot.
type backfill struct {
	Slot  time.Time `json:"slot"`
	Asked time.Time `json:"asked"`
}

// A skippedSlot is one that was left undone, since the last success.
type skippedSlot struct {
	Slot time.Time `json:"slot"`
	At   time.Time `json:"at"`
}

// An interruption is the run whose lease has been revoked, and has yet to end.
type interruption struct {
	Token   int64     `json:"token"`
	Host    string    `json:"host"`
	Started time.Time `json:"started"`
	Extra   bool      `json:"extra,omitzero"`
}

// A formerPlace is where a job was before a clock that seemed to have been fast made it
// go back. It was the true one if that clock was slow instead.
type formerPlace struct {
	Last      time.Time `json:"last"`
	Previous  time.Time `json:"previous,omitzero"`
	Succeeded time.Time `json:"succeeded,omitzero"`
	Failed    time.Time `json:"failed,omitzero"`
}

// A displacement is a position that a wrong clock has taken a window to. The windows
// before it ran too early, which only a move can mend.
type displacement struct {
	Position time.Time     `json:"position"`
	Ahead    time.Duration `json:"ahead_ns"`
}

var annexFields = []string{"retry", "backfills", "skipped", "interrupted", "rewound", "displaced", "extra_took_ns", "clock_reported"}

func decodeAnnex(text string) (a annex, sound bool) {
	if text == "" {
		return annex{}, true
	}
	if json.Unmarshal([]byte(text), &a) != nil || json.Unmarshal([]byte(text), &a.unknown) != nil {
		return annex{}, false
	}
	for _, field := range annexFields {
		delete(a.unknown, field)
	}
	return a, true
}

// encode returns "" for an annex that has nothing to say.
func (a *annex) encode() (string, error) {
	if a.empty() {
		return "", nil
	}
	text, err := json.Marshal(*a)
	if err != nil || len(a.unknown) == 0 {
		return string(text), err
	}
	fields := maps.Clone(a.unknown)
	if err := json.Unmarshal(text, &fields); err != nil {
		return "", err
	}
	text, err = json.Marshal(fields)
	return string(text), err
}

func (a *annex) empty() bool {
	return a.Retry == nil && len(a.Backfills) == 0 && a.Skipped == nil && a.Interrupted == nil &&
		a.Rewound == nil && a.Displaced == nil && a.ExtraTook == 0 && a.ClockReported.IsZero() && len(a.unknown) == 0
}

// dropVoid removes from the annex what the record no longer bears out.
func (r *record) dropVoid() {
	a, st := &r.annex, r.state
	if st == nil {
		*a = annex{}
		return
	}
	if c := st.Claim; a.Retry != nil && (c == nil || !c.Slot.Equal(a.Retry.Slot) || c.Extra != a.Retry.Extra) {
		a.Retry = nil
	}
	if a.Skipped != nil && !a.Skipped.At.After(st.Succeeded) {
		a.Skipped = nil
	}
	if a.Rewound != nil && !a.Rewound.Last.After(st.Last) {
		a.Rewound = nil
	}
	if a.Displaced != nil && st.Previous.IsZero() && !st.Last.Equal(a.Displaced.Position) {
		a.Displaced = nil // it has been moved
	}
	if len(a.Backfills) == 0 {
		a.ExtraTook = 0
	}
	if !a.ClockReported.After(r.Now) {
		a.ClockReported = time.Time{}
	}
}

// needsAnnex reports whether the record cannot be judged without its annex.
func (r *record) needsAnnex() bool {
	if r.state == nil {
		return false
	}
	c := r.state.Claim
	return r.reserved() || c != nil && c.Attempts > 0 && !r.held()
}

// failures returns how many attempts at the claim have failed.
func (r *record) failures() int {
	if r.annex.Retry == nil {
		return 0
	}
	return r.annex.Retry.Failures
}

// noteSkipped makes the job late until a run succeeds.
func (r *record) noteSkipped(slot time.Time) {
	r.annex.Skipped = &skippedSlot{Slot: slot.UTC(), At: latest(r.Now, r.state.Succeeded.Add(1))}
}
