package timer

import (
	"log/slog"

	"github.com/timer/timer/internal/run"
)

// report gives err to OnError, or else to the log. It is called on a busy
// timer, without the lock.
func (t *Timer) report(err error) {
	if t.onError == nil {
		t.log().Error("timer: run failed", "name", t.name, "error", err)
	} else if failure := run.Shield(func() { t.onError(err) }); failure != nil {
		t.log().Error("timer: OnError failed", "name", t.name, "error", err, "failure", failure)
	}
}

func (t *Timer) log() *slog.Logger {
	if t.nodeWide != nil {
		return t.nodeWide.store.Backend().Log()
	}
	return slog.Default()
}

// addNews has err reported before the timer next sleeps. The timer has extras of its own.
func (t *Timer) addNews(err error) { t.news = append(t.news, err) }

// reportNews has a goroutine of its own, and a timer that is busy for it.
func (t *Timer) reportNews() {
	t.mu.Lock()
	defer t.mu.Unlock()
	news := t.news
	t.news = nil
	t.unlocked(func() {
		for _, err := range news {
			t.report(err)
		}
	})
	t.rest(t.now())
}
