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

// queueReport has err reported before the timer next sleeps.
func (p *plan) queueReport(err error) {
	own := p.ownExtras()
	own.reports = append(own.reports, err)
}

// deliverReports has a goroutine of its own, and a timer that is busy for it.
func (t *Timer) deliverReports() {
	t.mu.Lock()
	defer t.mu.Unlock()
	reports := t.reports
	t.reports = nil
	t.unlocked(func() {
		for _, err := range reports {
			t.report(err)
		}
	})
	t.endBusy(t.now())
}
