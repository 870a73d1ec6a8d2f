package timer_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/timertest"
)

// A fleet is processes on one embedded server, in a bubble that starts at
// midnight UTC.
type fleet struct {
	*trace
	server *timertest.Server
}

func inFleet(t *testing.T, test func(t *testing.T, f fleet)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		server := timertest.NewServer()
		defer server.Close()
		test(t, fleet{newTrace(t), server})
	})
}

func (f fleet) node() timer.Option {
	return timer.NodeWide(f.server.Store(), "job")
}

func (f fleet) daily(at string) *timer.Timer {
	schedule, err := timer.Daily(at, nil)
	require.NoError(f.t, err)
	return f.at(schedule, succeed, f.node())
}

func (f fleet) stopAt(d time.Duration, tm *timer.Timer) {
	f.until(d)
	tm.Cancel()
	<-tm.Done()
}

func TestTenNodeWideTimersMakeOne(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		for range 10 {
			f.every(100*milli, succeed, f.node(), timer.Immediate())
		}
		f.until(550 * milli)
		assert.Equal(t, millis(0, 100, 200, 300, 400, 500), f.started())
		assert.Empty(t, f.reported())
	})
}

func TestNodeWideGoesOnWhenOneProcessStops(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		f.every(100*milli, func(context.Context) error { return timer.ErrStop }, f.node(), timer.Immediate())
		f.until(50 * milli)
		f.every(100*milli, succeed, f.node(), timer.Immediate())
		f.until(150 * milli)
		assert.Equal(t, millis(0, 100), f.started())
	})
}

func TestNodeWideIgnoresTheHostsClockAndStartTime(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		for start, off := range []time.Duration{-2 * time.Second, 0, 2 * time.Second} {
			f.until(time.Duration(start) * 3500 * milli)
			clock := new(steppedClock)
			clock.step(off)
			f.at(multiples(10*time.Second), lasting(milli), f.node(), timer.WallClock(clock.now))
		}
		f.until(105 * time.Second)
		assert.Equal(t, inUnits(time.Second, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100), f.started())
	})
}

func TestLosingAProcessBetweenRunsDelaysNothing(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		stores := []*timer.Store{f.server.Store(), f.server.Store(), f.server.Store()}
		for _, s := range stores {
			f.every(time.Second, succeed, timer.NodeWide(s, "job"))
		}
		for i, s := range stores[:2] {
			f.until(time.Duration(i)*time.Second + 1990*milli)
			f.server.Disconnect(s)
		}
		f.until(4 * time.Second)
		assert.Equal(t, inUnits(time.Second, 1, 2, 3, 4), f.started())
	})
}

func TestHolderGivesUpBeforeAnotherTakesOver(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		s, lost := f.server.Store(), make(chan time.Duration, 1)
		f.once(0, func(ctx context.Context) error {
			f.server.Disconnect(s)
			<-ctx.Done()
			lost <- time.Since(f.began)
			return ctx.Err()
		}, timer.NodeWide(s, "job"))
		synctest.Wait()
		<-f.once(0, succeed, f.node()).Done()
		assert.Equal(t, inUnits(time.Second, 0, 15), f.started())
		assert.Less(t, <-lost, 15*time.Second)
	})
}

func TestNodeWideRunsASlotThatFellInARestart(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		f.until(9 * time.Hour)
		f.stopAt(10*time.Hour-3*time.Second, f.daily("10:00"))
		f.until(10*time.Hour + time.Second)
		f.stopAt(11*time.Hour, f.daily("10:00"))
		assert.Equal(t, []time.Duration{10 * time.Hour}, f.planned())
		assert.Equal(t, []time.Duration{10*time.Hour + time.Second}, f.started())
	})
}

func TestNodeWideAfterDowntime(t *testing.T) {
	const down = 14 * 24 * time.Hour
	tests := map[string]struct {
		opts []timer.Option
		want []int // in seconds after down
	}{
		"the latest slot runs":   {nil, []int{0, 5}},
		"unless it is too late":  {[]timer.Option{timer.MaxLateness(time.Second)}, []int{5}},
		"or all that are recent": {[]timer.Option{timer.CatchUpAll(), timer.MaxLateness(12 * time.Second)}, []int{-10, -5, 0, 5}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(t *testing.T, f fleet) {
				f.stopAt(time.Second, f.every(5*time.Second, succeed, f.node()))
				f.until(down + 2*time.Second)
				f.every(5*time.Second, succeed, append([]timer.Option{f.node()}, test.opts...)...)
				f.until(down + 6*time.Second)
				require.Len(t, f.planned(), len(test.want))
				for i, slot := range f.planned() {
					assert.Equal(t, down+time.Duration(test.want[i])*time.Second, slot)
					assert.Equal(t, max(slot, down+2*time.Second), f.started()[i])
				}
			})
		})
	}
}

func TestEditedScheduleFiresForThePastOnlyAfterAMiss(t *testing.T) {
	tests := map[string]struct {
		old, edited string
		want        []time.Duration // by 14:00
	}{
		"a new name":             {"", "10:00", nil},
		"moved into the past":    {"13:00", "10:00", nil},
		"moved later":            {"12:30", "13:00", []time.Duration{13 * time.Hour}},
		"moved earlier":          {"18:00", "13:00", []time.Duration{13 * time.Hour}},
		"the old one missed too": {"10:00", "11:00", []time.Duration{11 * time.Hour}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(t *testing.T, f fleet) {
				if test.old != "" {
					f.stopAt(time.Minute, f.daily(test.old))
				}
				f.until(12 * time.Hour)
				f.stopAt(14*time.Hour, f.daily(test.edited))
				assert.Equal(t, test.want, f.planned())
			})
		})
	}
}

func TestSlotThatTwoSchedulesShareRunsOnce(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		f.at(multiples(2*time.Second), succeed, f.node())
		f.at(multiples(3*time.Second), succeed, f.node())
		f.until(12 * time.Second)
		assert.Subset(t, inUnits(time.Second, 2, 3, 4, 6, 8, 9, 10, 12), f.planned())
		assert.Subset(t, f.planned(), inUnits(time.Second, 6, 12))
		assert.IsIncreasing(t, f.planned())
	})
}

func TestChangedIntervalCountsFromTheLastSlot(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		f.stopAt(12*time.Second, f.every(10*time.Second, succeed, f.node()))
		f.stopAt(36*time.Second, f.every(25*time.Second, succeed, f.node()))
		f.stopAt(42*time.Second, f.every(3*time.Second, succeed, f.node()))
		assert.Equal(t, inUnits(time.Second, 10, 35, 38, 41), f.started())
	})
}

func TestNodeWideCalendarRunsOut(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		slots := listedSlots{f.began.Add(time.Second), f.began.Add(time.Minute)}
		a, b := f.at(slots, lasting(time.Second), f.node()), f.at(slots, lasting(time.Second), f.node())
		f.until(61 * time.Second)
		assert.True(t, isDone(a) && isDone(b))
		assert.Equal(t, inUnits(time.Second, 1, 60), f.started())
		assert.Empty(t, f.ends())
	})
}

func TestNodeWideFixedDelay(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		work := inTurn(lasting(2500*milli), lasting(100*milli))
		f.every(time.Second, work, f.node(), timer.FixedDelay())
		f.every(time.Second, work, f.node(), timer.FixedDelay())
		f.until(6 * time.Second)
		assert.Equal(t, millis(1000, 4500, 5600), f.started())
		assert.Empty(t, f.reported())
	})
}

func TestNodeWideJitterSparesTheImmediateRun(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		tm := f.every(time.Minute, succeed, f.node(), timer.Immediate(), timer.Jitter(time.Minute))
		synctest.Wait()
		next := tm.Next().Sub(f.began)
		assert.Greater(t, next, time.Minute)
		f.until(next + time.Minute + milli)
		assert.Equal(t, inUnits(time.Minute, 0, 1, 2), f.planned())
		assert.InDeltaSlice(t, []time.Duration{0, next, next + time.Minute}, f.started(), float64(milli))
	})
}

func TestNodeWideRetriesStopAtTheNextSlot(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		f.every(100*milli, fail, f.node(), timer.Retry(10, 20*milli))
		f.until(225 * milli)
		assert.Equal(t, millis(100, 120, 160, 200, 220), f.started())
	})
}

func TestNodeWidePauseSkipsSlots(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		recurring := f.every(time.Second, succeed, f.node(), timer.CatchUpAll())
		oneShot := f.once(2*time.Second, succeed, timer.NodeWide(f.server.Store(), "once"))
		f.until(1500 * milli)
		recurring.Pause()
		oneShot.Pause()
		f.until(4500 * milli)
		recurring.Resume()
		oneShot.Resume()
		f.until(5 * time.Second)
		assert.Equal(t, millis(1000, 4500, 5000), f.started())
	})
}

func TestSubIntervalBoundsHowLongAChangeGoesUnseen(t *testing.T) {
	t.Parallel()
	for want, opts := range map[time.Duration][]timer.Option{time.Minute: nil, 5 * time.Second: {timer.SubInterval(5 * time.Second)}} {
		synctest.Test(t, func(t *testing.T) {
			server := memredis.New()
			t.Cleanup(server.Close)
			client, tr := redis.NewClient(server.Options()), newTrace(t)
			t.Cleanup(func() { _ = client.Close() })
			tr.every(time.Hour, succeed, append(opts, process(t, client), timer.Immediate())...)
			tr.until(time.Second)
			require.NoError(t, client.FlushAll(t.Context()).Err())
			tr.until(2 * time.Minute)
			assert.Equal(t, []time.Duration{0, want}, tr.started())
		})
	}
}

func TestOutageDoesNotFloodTheLog(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		var log storeLog
		s := f.server.Store(log.option())
		f.server.Disconnect(s)
		for i := range 20 {
			f.every(time.Second, succeed, timer.NodeWide(s, fmt.Sprint(i)), timer.OnError(nil))
		}
		f.until(150 * time.Second)
		assert.Empty(t, f.seen())
		assert.Equal(t, 3, log.Count("level=ERROR"))
		f.server.Reconnect(s)
		f.until(155 * time.Second)
		assert.GreaterOrEqual(t, len(f.seen()), 20)
	})
}

func TestAttachedNodeWideTimerLeavesItsSlotsToOthers(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		tm := f.attach(timer.Recurring(), f.node()).timer
		f.until(50 * milli)
		runtime.GC()
		<-tm.Done()
		f.every(100*milli, succeed, f.node())
		f.until(250 * milli)
		assert.Equal(t, []timer.Reason{timer.ReasonCollected}, f.ends())
		assert.Subset(t, f.planned(), millis(100, 200))
	})
}

// Processes come, go and lose Redis at random. With CatchUpAll, every slot must
// still succeed or be reported as given up, in order, with no overlap.
func TestNodeWideAccountsForEverySlotUnderChurn(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inFleet(t, func(t *testing.T, f fleet) {
				var (
					inside    bool
					succeeded []time.Duration
					stores    [3]*timer.Store
					timers    [3]*timer.Timer
				)
				work := func(ctx context.Context) error {
					f.locked(func() { assert.False(t, inside, "overlap"); inside = true })
					err := lasting(300 * milli)(ctx)
					f.locked(func() {
						if inside = false; err == nil {
							succeeded = append(succeeded, timer.RunFrom(ctx).Planned.Sub(f.began))
						}
					})
					return err
				}
				start := func(i int) {
					timers[i] = f.every(time.Second, work, timer.NodeWide(stores[i], "job"), timer.CatchUpAll())
				}
				for i := range stores {
					stores[i] = f.server.Store(timer.LeaseTTL(time.Second))
					start(i)
				}
				rng := rand.New(rand.NewPCG(seed, 5))
				for time.Since(f.began) < 40*time.Second {
					time.Sleep(time.Duration(1+rng.IntN(900)) * milli)
					switch i := rng.IntN(len(stores)); rng.IntN(4) {
					case 0:
						f.server.Disconnect(stores[i])
					case 1:
						timers[i].Cancel()
						start(i)
					default:
						f.server.Reconnect(stores[i])
					}
				}
				for _, s := range stores {
					f.server.Reconnect(s)
				}
				f.until(60*time.Second + 500*milli)

				slots := snapshot(f.trace, &succeeded)
				assert.True(t, slices.IsSorted(slots))
				assert.GreaterOrEqual(t, len(slices.Compact(slots))+f.reportsOf("gave up"), 60)
				assert.Len(t, slices.Compact(f.planned()), 60)
				assert.True(t, slices.IsSortedFunc(f.seen(), func(a, b timer.Run) int { return cmp.Compare(a.Token, b.Token) }))
			})
		})
	}
}

func TestOnErrorHearsOfAnOutageOnceAMinute(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		s := f.server.Store()
		f.server.Disconnect(s)
		f.every(time.Second, succeed, timer.NodeWide(s, "job"))
		f.until(150 * time.Second)
		assert.Len(t, f.reported(), 3)

		f.server.Reconnect(s)
		f.until(155 * time.Second)
		f.server.Disconnect(s)
		f.until(160 * time.Second)
		assert.Len(t, f.reported(), 4, "a new outage is news")
	})
}

func TestResumeTakesNoSlotFromAProcessThatIsCatchingUp(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		paused := f.every(time.Second, succeed, f.node(), timer.CatchUpAll())
		paused.Pause()
		slow := f.every(time.Second, lasting(3*time.Second), f.node(), timer.CatchUpAll())
		f.until(8500 * milli)
		paused.Resume()
		f.stopAt(11500*milli, slow)
		f.until(12500 * milli)
		assert.Equal(t, inUnits(time.Second, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12), slices.Compact(f.planned()))
	})
}

// panicsFrom is a Schedule with a slot each second, until it panics.
type panicsFrom time.Time

func (p panicsFrom) Next(after time.Time) time.Time {
	if !after.Before(time.Time(p)) {
		panic("no such day")
	}
	return multiples(time.Second).Next(after)
}

func TestAScheduleThatPanicsIsReportedAndEndsItsTimer(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		var timers []*timer.Timer
		for _, from := range inUnits(time.Second, 0, 10) {
			schedule := panicsFrom(f.began.Add(from))
			timers = append(timers, f.at(schedule, succeed), f.at(schedule, succeed, timer.NodeWide(f.server.Store(), from.String())))
		}
		paused := f.at(panicsFrom(f.began.Add(time.Second)), succeed)
		paused.Pause()
		f.until(20 * time.Second)
		paused.Resume()
		awaitDone(t, append(timers, paused)...)
		assert.Len(t, f.reported(), 5)
		assert.Equal(t, 5, f.reportsOf("panicsFrom.Next"))
		assert.Contains(t, f.planned(), 10*time.Second)
		assert.Empty(t, f.ends())
	})
}
