package dashboard

import (
	"fmt"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

// A hand is what someone presses buttons with.
type hand string

const (
	mouse    hand = "mouse"
	keyboard hand = "keyboard"
	finger   hand = "phone"
)

type point struct{ X, Y float64 }

// aim brings the pointer, the focus or the finger to an element. Like a person, it
// takes a moment after the last press, and after the page has moved.
func (b tab) aim(selector string) point {
	b.t.Helper()
	element := fmt.Sprintf(`document.querySelector(%q)`, selector)
	const noScript = `typeof isRecent === "undefined"`
	b.until(element + ` && !document.querySelector("main").getAnimations().length`)
	b.until(noScript + ` || !acting && !isRecent(lastPress?.at)`)
	if evaluate[bool](b, `!(`+noScript+`) && lastPress !== null`) {
		b.refresh() // in place of the one that follows a press, which could come between aim and hit
	}
	// Nor does the page refresh by itself before the click, however long the machine takes.
	evaluate[bool](b, noScript+` || (clearTimeout(timer), newest++, addEventListener("click", () => refreshIn(period), {capture: true, once: true}), true)`)
	b.until(element + ` && (` + noScript + ` || !isRecent(movedAt.get(` + element + `.form)))`)
	at := evaluate[point](b, `(element => {
		element.scrollIntoView({block: "center"});
		const box = element.getClientRects()[0];
		return {X: box.x + box.width / 2, Y: box.y + box.height / 2};
	})(`+element+`)`)
	switch b.hand {
	case mouse:
		b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, at.X, at.Y))
	case keyboard:
		evaluate[bool](b, `(`+element+`.focus(), true)`)
	}
	return at
}

// hit presses where the hand is, as the nth press in quick succession.
func (b tab) hit(at point, nth int) {
	b.t.Helper()
	switch b.hand {
	case mouse:
		b.do(chromedp.MouseClickXY(at.X, at.Y, chromedp.ClickCount(nth)))
	case keyboard:
		// chromedp would send the character apart, and so perhaps to another element.
		enter := input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "Enter", Code: "Enter", Text: "\r", WindowsVirtualKeyCode: 13}
		call(b, input.DispatchKeyEvent, enter)
		enter.Type, enter.Text = input.DispatchKeyEventTypeKeyUp, ""
		call(b, input.DispatchKeyEvent, enter)
	case finger:
		b.tap(at)
	}
}

// tap begins again if the machine stalls while the finger is down, which would make a long press.
func (b tab) tap(at point) {
	b.t.Helper()
	touch := func(kind input.DispatchTouchEventType, fingers ...*input.TouchPoint) {
		call(b, input.DispatchTouchEvent, input.DispatchTouchEventParams{Type: kind, TouchPoints: append([]*input.TouchPoint{}, fingers...)})
	}
	for {
		began := time.Now()
		touch(input.DispatchTouchEventTypeTouchStart, &input.TouchPoint{X: at.X, Y: at.Y})
		if time.Since(began) < 250*time.Millisecond {
			touch(input.DispatchTouchEventTypeTouchEnd)
			return
		}
		touch(input.DispatchTouchEventTypeTouchCancel)
	}
}

func (b tab) press(selector string) {
	b.t.Helper()
	b.hit(b.aim(selector), 1)
}

// quickly runs fn with the page's clock standing still, so that no stall of the machine
// makes quick presses slow. It returns how many actions the page has sent meanwhile.
func (b tab) quickly(fn func()) (sent int) {
	b.t.Helper()
	evaluate[bool](b, `(() => {
		const now = performance.now();
		performance.now = () => now;
		window.sent = 0;
		window.count ??= () => window.sent++;
		document.addEventListener("submit", window.count);
		return true;
	})()`)
	fn()
	b.until(`!acting`)
	// The next press takes its moment from now, or the browser would count it among these.
	return evaluate[int](b, `(delete performance.now, lastPress && (lastPress.at = performance.now()), window.sent)`)
}

// pressTwice makes a double press whose second half comes when the first has brought a
// notice. It requires that the page sends one action.
func (b tab) pressTwice(selector, notice string) {
	b.t.Helper()
	at := b.aim(selector)
	sent := b.quickly(func() {
		b.hit(at, 1)
		b.sees("#notice", notice)
		b.hit(at, 2)
	})
	if sent != 1 {
		b.t.Fatalf("a double press on %s sent %d actions", selector, sent)
	}
}
