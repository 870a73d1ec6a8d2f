package timer_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/timertest"
)

func TestBadTimersAreRefused(t *testing.T) {
	ctx, s := t.Context(), timertest.NewStore(t)
	refused := func(want string) func(*timer.Timer, error) {
		return func(tm *timer.Timer, err error) {
			t.Helper()
			assert.Nil(t, tm, want)
			assert.ErrorContains(t, err, want)
		}
	}
	var noContext context.Context
	refused("interval must not be negative, but is -1s")(timer.New(ctx, -time.Second, succeed))
	refused("interval of a recurring timer")(timer.Every(ctx, 0, succeed))
	refused("callback is nil")(timer.New(ctx, 0, nil))
	refused("context is nil")(timer.New(noContext, 0, succeed))
	refused("At needs a Schedule")(timer.At(ctx, nil, succeed))
	refused("FixedDelay needs an interval")(timer.At(ctx, multiples(time.Hour), succeed, timer.FixedDelay()))
	refused("Attach needs an owner")(timer.Attach(ctx, nil, 0, func(*session, context.Context) error { return nil }))
	refused("callback is nil")(timer.Attach(ctx, new(session), 0, nil))

	for want, opts := range map[string][]timer.Option{
		"Option is nil":                          {nil},
		"Jitter must not be negative":            {timer.Jitter(-1)},
		"Timeout must not be negative":           {timer.Timeout(-1)},
		"Grace must not be negative":             {timer.Grace(-1)},
		"MaxLateness must not be negative":       {timer.MaxLateness(-1)},
		"Retry wait must not be negative":        {timer.Retry(2, -1)},
		"Retry counts attempts in all":           {timer.Retry(0, time.Second)},
		"Immediate needs a recurring timer":      {timer.Immediate()},
		"FixedDelay needs a recurring timer":     {timer.FixedDelay()},
		"CatchUpAll needs a recurring timer":     {timer.CatchUpAll()},
		"Reusable needs a one-shot":              {timer.Reusable(), timer.Recurring()},
		"CatchUpAll does not fit with FixedDel":  {timer.Recurring(), timer.CatchUpAll(), timer.FixedDelay()},
		"SubInterval needs NodeWide":             {timer.SubInterval(time.Second)},
		"SubInterval must be positive":           {timer.NodeWide(s, "a"), timer.SubInterval(0)},
		"AtMostOnce needs NodeWide":              {timer.AtMostOnce()},
		"Reusable does not fit with NodeWide":    {timer.NodeWide(s, "a"), timer.Reusable()},
		`Name "b" differs from the NodeWide nam`: {timer.NodeWide(s, "a"), timer.Name("b")},
		"NodeWide needs a Store":                 {timer.NodeWide(nil, "a")},
		"NodeWide name is empty":                 {timer.NodeWide(s, "")},
		"the limit is 512":                       {timer.NodeWide(s, string(make([]byte, 513)))},
		"InGroup needs a Group":                  {timer.InGroup(nil)},
		"from NewGroup":                          {timer.InGroup(new(timer.Group))},
		"MaxConcurrent must not be negative":     {timer.InGroup(timer.NewGroup(timer.MaxConcurrent(-1)))},
		"GroupOption is nil":                     {timer.InGroup(timer.NewGroup(nil))},
	} {
		refused(want)(timer.New(ctx, time.Second, succeed, opts...))
	}
}

func TestImmediateRunsAtOnce(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tr.every(100*milli, succeed, timer.Immediate())
		tr.until(150 * milli)
		assert.Equal(t, millis(0, 100), tr.started())
	})
}

func TestJitterDelaysAllButTheImmediateRunAlike(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tm := tr.every(time.Hour, succeed, timer.Immediate(), timer.Jitter(5*time.Hour))
		synctest.Wait()
		jitter := time.Until(tm.Next()) - time.Hour
		assert.Positive(t, jitter)
		assert.Less(t, jitter, 5*time.Hour)
		tr.until(2*time.Hour + jitter)
		assert.Equal(t, []time.Duration{0, time.Hour + jitter, 2*time.Hour + jitter}, tr.started())
		assert.Equal(t, []time.Duration{0, time.Hour, 2 * time.Hour}, tr.planned())
	})
}

func TestJitterSpreadsTimers(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		for range 10 {
			tr.once(time.Second, succeed, timer.Jitter(time.Second))
		}
		tr.until(2*time.Second + milli)
		starts := tr.started()
		require.Len(t, starts, 10)
		assert.GreaterOrEqual(t, starts[0], time.Second)
		assert.Greater(t, len(slices.Compact(starts)), 5)
	})
}

func TestFixedDelayCountsFromTheEndOfARun(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tm := tr.every(100*milli, inTurn(lasting(250*milli), fail, lasting(10*milli)), timer.FixedDelay(), timer.Retry(2, 200*milli))
		tr.until(200 * milli)
		assert.Zero(t, tm.Next())
		tr.until(700 * milli)
		tm.RunNow()
		tr.until(800 * milli)
		assert.Equal(t, millis(100, 450, 650, 700, 760), tr.started())
	})
}

func TestReusableDebounces(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tm := tr.once(100*milli, succeed, timer.Reusable())
		for _, at := range millis(50, 120, 500) {
			tr.until(at)
			assert.True(t, tm.Reset(100*milli))
		}
		tr.until(time.Hour)
		assert.Equal(t, millis(220, 600), tr.started())
		assert.Zero(t, tm.Next())
		assert.True(t, tm.Cancel())
		<-tm.Done()
		assert.Equal(t, []timer.Reason{timer.ReasonUser}, tr.ends())
	})
}

func TestMissedSlots(t *testing.T) {
	tests := map[string]struct {
		opts []timer.Option
		want []time.Duration
	}{
		"by default the latest runs": {nil, millis(100, 500, 600)},
		"CatchUpAll runs each":       {[]timer.Option{timer.CatchUpAll()}, millis(100, 200, 300, 400, 500, 600)},
		"MaxLateness skips":          {[]timer.Option{timer.MaxLateness(49 * milli)}, millis(100, 600)},
		"MaxLateness is inclusive":   {[]timer.Option{timer.MaxLateness(50 * milli)}, millis(100, 500, 600)},
		"both":                       {[]timer.Option{timer.CatchUpAll(), timer.MaxLateness(150 * milli)}, millis(100, 400, 500, 600)},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			aloneAndGrouped(t, func(t *testing.T, tr *trace) {
				tr.every(100*milli, inTurn(lasting(450*milli)), test.opts...)
				onCalendar := newTrace(t)
				onCalendar.at(multiples(100*milli), inTurn(lasting(450*milli)), test.opts...)
				tr.until(650 * milli)
				assert.Equal(t, test.want, tr.planned())
				assert.Equal(t, test.want, onCalendar.planned())
			})
		})
	}
}

func TestMaxLatenessEndsALateOneShot(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tm := tr.once(100*milli, succeed, timer.MaxLateness(time.Second))
		tm.Pause()
		tr.until(time.Minute)
		tm.Resume()
		<-tm.Done()
		assert.Empty(t, tr.started())
		assert.Empty(t, tr.ends())
	})
}

func TestTimeoutEndsEachAttempt(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		<-tr.once(0, lasting(time.Hour), timer.Timeout(30*milli), timer.Retry(2, 10*milli)).Done()
		assert.Equal(t, millis(0, 40), tr.started())
		assert.Equal(t, []error{context.DeadlineExceeded, context.DeadlineExceeded}, tr.reported())
	})
}

func TestRetryDoublesItsWait(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tm := tr.every(time.Second, inTurn(fail, fail, fail, fail, exitGoroutine), timer.Retry(4, 10*milli))
		tr.until(1015 * milli)
		assert.Equal(t, tr.began.Add(1030*milli), tm.Next())
		tr.until(2500 * milli)
		assert.Equal(t, millis(1000, 1010, 1030, 1070, 2000, 2010), tr.started())
		assert.Equal(t, millis(1000, 1000, 1000, 1000, 2000, 2000), tr.planned())
		assert.Equal(t, []int{1, 2, 3, 4, 1, 2}, tr.attempts())
		assert.Len(t, tr.reported(), 5)
	})
}

func TestRetriesStopAtTheNextSlot(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tr.every(100*milli, fail, timer.Retry(10, 20*milli))
		tr.until(225 * milli)
		assert.Equal(t, millis(100, 120, 160, 200, 220), tr.started())
		assert.Equal(t, []int{1, 2, 3, 1, 2}, tr.attempts())
	})
}

func TestWaitingRetryGivesWay(t *testing.T) {
	tests := map[string]struct {
		call func(*timer.Timer)
		want []time.Duration
	}{
		"to Cancel": {func(tm *timer.Timer) { tm.Cancel() }, millis(0)},
		"to RunNow": {(*timer.Timer).RunNow, millis(0, 10)},
		"to Reset":  {func(tm *timer.Timer) { tm.Reset(5 * milli) }, millis(0, 15)},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			aloneAndGrouped(t, func(t *testing.T, tr *trace) {
				tm := tr.once(0, inTurn(fail), timer.Retry(2, time.Hour))
				tr.until(10 * milli)
				test.call(tm)
				tr.until(20 * milli)
				assert.True(t, isDone(tm))
				assert.Equal(t, test.want, tr.started())
				assert.NotContains(t, tr.attempts(), 2)
			})
		})
	}
}

func TestGraceOutlastsTheContext(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		cause := errors.New("SIGTERM")
		ctx, cancel := context.WithCancelCause(tr.ctx)
		tr.ctx = ctx
		quick := tr.every(10*milli, func(ctx context.Context) error {
			assert.NoError(t, lasting(50*milli)(ctx))
			return nil
		}, timer.Grace(100*milli))
		slow := tr.every(10*milli, func(ctx context.Context) error {
			<-ctx.Done()
			assert.Equal(t, cause, context.Cause(ctx))
			return context.Cause(ctx)
		}, timer.Grace(100*milli))
		tr.until(20 * milli)
		cancel(cause)
		<-quick.Done()
		assert.Equal(t, 60*milli, time.Since(tr.began))
		<-slow.Done()
		assert.Equal(t, 120*milli, time.Since(tr.began))
		assert.Len(t, tr.started(), 2)
		assert.Empty(t, tr.reported())
	})
}

func panicThreeDeep(depth int) error {
	if depth == 3 {
		panic("out of cheese")
	}
	return panicThreeDeep(depth + 1)
}

func TestFailuresAreReportedAndTheTimerCarriesOn(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tr.every(100*milli, inTurn(fail, func(context.Context) error { return panicThreeDeep(1) }, exitGoroutine,
			func(context.Context) error { return context.Canceled }))
		tr.until(500 * milli)
		assert.Len(t, tr.started(), 5)
		errs := tr.reported()
		require.Len(t, errs, 4)
		assert.Equal(t, errJob, errs[0])
		assert.ErrorContains(t, errs[1], "out of cheese")
		assert.ErrorContains(t, errs[1], "panicThreeDeep")
		assert.ErrorContains(t, errs[2], "Goexit")
		assert.Equal(t, context.Canceled, errs[3], "nobody asked for this one")
	})
}

func TestOtherErrorsAfterCancelAreReported(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tm := tr.once(0, func(ctx context.Context) error {
			<-ctx.Done()
			return errJob
		})
		synctest.Wait()
		tm.Cancel()
		<-tm.Done()
		assert.Equal(t, []error{errJob}, tr.reported())
	})
}

func TestDeadlineOfTheContextIsNotReported(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		ctx, cancel := context.WithTimeout(tr.ctx, time.Second)
		defer cancel()
		tr.ctx = ctx
		<-tr.once(0, lasting(time.Hour)).Done()
		assert.Empty(t, tr.reported())
		assert.Equal(t, []timer.Reason{timer.ReasonShutdown}, tr.ends())
	})
}

func TestBrokenHooksAreReportedToo(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		var log storeLog
		slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
		tr.every(100*milli, fail, timer.Name("plain"), timer.OnError(nil))
		tr.every(100*milli, fail, timer.OnError(func(error) { panic("in OnError") }))
		tr.every(100*milli, fail, timer.OnError(func(error) { _ = exitGoroutine(tr.ctx) }))
		tm := tr.once(time.Hour, succeed, timer.OnCancel(func(timer.Reason) { panic("in OnCancel") }))
		tm.Cancel()
		tr.until(250 * milli)
		assert.Equal(t, 2, log.Count(`name=plain error="the job failed"`))
		assert.Equal(t, 2, log.Count("panic: in OnError"))
		assert.Equal(t, 2, log.Count("called runtime.Goexit"))
		assert.True(t, isDone(tm))
		require.Len(t, tr.reported(), 1)
		assert.ErrorContains(t, tr.reported()[0], "in OnCancel")
	})
}
