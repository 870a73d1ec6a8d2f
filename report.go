package timer

import (
	"log/slog"

	"github.com/timer/timer/internal/run"
)

// report gives err to OnError, or else to the log. It is called on a busy
// timer, without the lock.
func (t *Timer) report(err error) {
	t.mu.Lock()
	onError, log := t.onError, t.log()
	t.mu.Unlock()
	if onError == nil {
		log.Error("timer: run failed", "name", t.name, "error", err)
	} else if failure := run.Shield(func() { onError(err) }); failure != nil {
		log.Error("timer: OnError failed", "name", t.name, "error", err, "failure", failure)
	}
}

func (t *Timer) log() *slog.Logger {
	if t.nodeWide != nil {
		return t.nodeWide.store.Backend().Log()
	}
	return slog.Default()
}

// addNews has err reported before the timer next sleeps.
func (p *plan) addNews(err error) {
	own := p.ownExtras()
	own.news = append(own.news, err)
}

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
