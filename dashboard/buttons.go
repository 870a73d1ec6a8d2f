package dashboard

import "strings"

// A button is an action on one subject.
type button struct {
	action
	subject, back address

	Drawn string // differs each time that the page is drawn; see [press]
	Slot  string // of a backfill
}

// buttons returns the buttons for a subject that is in the given row of the page's list,
// from 1, or for 0 outside it. Someone who may only look gets none.
func (f *frame) buttons(row int, subject address, verbs ...verb) []button {
	if f.ViewOnly {
		return nil
	}
	back := f.At
	if row > 0 {
		back.Row = row
	}
	buttons := make([]button, len(verbs))
	for i, v := range verbs {
		a, _ := findAction(subject.View, v)
		buttons[i] = f.button(back, subject, a)
	}
	return buttons
}

func (f *frame) button(back, subject address, a action) button {
	return button{action: a, subject: subject.withoutPosition(), back: back, Drawn: f.drawn}
}

// Subject is the name of what the button acts on.
func (b button) Subject() string { return b.subject.Label() }

// Target is where its form goes.
func (b button) Target() string {
	return b.subject.URL("do", string(b.verb), "back", strings.TrimPrefix(b.back.URL(), "?"))
}

// Key is the same for two buttons only if they do the same to the same subject.
func (b button) Key() string { return b.subject.URL("do", string(b.verb)) + b.Slot }

// Opposite is the Key of the button that undoes this one, if there is one.
func (b button) Opposite() string {
	if b.verb != pause && b.verb != resume {
		return ""
	}
	b.verb = pauseOrResumeVerb(b.verb == pause)
	return b.Key()
}

// Leaves reports whether the button leads to the list, since its own page may be gone.
func (b button) Leaves() bool { return b.back.View == b.subject.View && (b.Destroys || b.mayVanish) }

// afterwards returns the link to the page that follows a press, with more parameters in pairs.
func (b button) afterwards(pairs ...string) string {
	switch {
	case b.Leaves():
		return b.back.Parent().URL(pairs...)
	case b.back.View == viewJobs || b.back.View == viewQueues:
		return b.back.URL(append(pairs, "pin", b.subject.pin())...)
	}
	return b.back.URL(pairs...)
}
