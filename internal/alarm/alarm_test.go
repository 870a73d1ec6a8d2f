package alarm

import (
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type sleeper struct {
	alarm Alarm[sleeper]
	want  Instant
}

func TestSharedAlarmsRingOnceAndOnTime(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			clock := Shared(int(seed%3), func(s *sleeper, now Instant) {
				mu.Lock()
				defer mu.Unlock()
				assert.GreaterOrEqual(t, now, s.want, "early, twice or after Stop; seed %d", seed)
				assert.LessOrEqual(t, now.Sub(s.want), Resolution, "late; seed %d", seed)
				s.want = Never
			})
			sleepers := make([]sleeper, 200)
			for i := range sleepers {
				sleepers[i].alarm.Init(clock, &sleepers[i])
				sleepers[i].want = Never
			}

			rng := rand.New(rand.NewPCG(seed, 0))
			span := func(maxBits int) time.Duration { return time.Duration(rng.Int64N(1 << rng.IntN(maxBits))) }
			for range 2000 {
				s, now := &sleepers[rng.IntN(len(sleepers))], clock.Now()
				mu.Lock()
				switch rng.IntN(8) {
				case 0:
					s.want = Never
					s.alarm.Set(Never, now)
				case 1:
					s.want = now
					s.alarm.RingNow()
				default:
					s.want = now.Add(span(61))
					s.alarm.Set(s.want, now)
				}
				mu.Unlock()
				time.Sleep(span(20 + int(seed)*3/4))
				synctest.Wait()
			}
			time.Sleep(1 << 61)
			synctest.Wait()
			for i := range sleepers {
				require.Equal(t, Never, sleepers[i].want, "never rang; seed %d", seed)
			}
		})
	}
}

func TestSharedClockWakesOnlyWhenSomethingIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var wakes []Instant
		clock := Shared(0, func(*sleeper, Instant) {})
		clock.fire = func() {
			wakes = append(wakes, clock.Now())
			clock.wheel.fire()
		}
		const hour = Instant(time.Hour)
		for _, when := range []Instant{hour, hour + 10, hour + 20, 1000 * hour} {
			s := new(sleeper)
			s.alarm.Init(clock, s)
			s.alarm.Set(when, 0)
		}
		time.Sleep(2000 * time.Hour)
		synctest.Wait()
		assert.Equal(t, []Instant{hour, hour.Add(Resolution), 1000 * hour}, wakes)
	})
}

func TestLoneAlarmKeepsItsLastSetting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, rings := new(sleeper), make(chan Instant)
		s.alarm.Init(Alone(s, func(_ *sleeper, now Instant) { rings <- now }), s)
		s.alarm.Stop()
		s.alarm.Set(5, 0)
		s.alarm.Set(7, 0)
		assert.EqualValues(t, 7, <-rings)
		s.alarm.Set(9, 7)
		s.alarm.Stop()
		time.Sleep(10 * time.Nanosecond)
		s.alarm.RingNow()
		assert.EqualValues(t, 17, <-rings)
	})
}

func TestTimeFollowsStepsOfTheWallClockButNotNoise(t *testing.T) {
	clock := Shared(0, func(*sleeper, Instant) {})
	start := clock.Time(0)
	clock.align(1000, start.Add(1042))
	assert.Equal(t, start.Add(5), clock.Time(5))
	clock.align(1000, start.Add(time.Hour+1000))
	assert.Equal(t, start.Add(time.Hour+5), clock.Time(5))
}

func TestInstantsSaturate(t *testing.T) {
	assert.Equal(t, Never-1, Instant(5).Add(1<<63-1))
	assert.Equal(t, Never, Never.Add(-1))
	assert.Equal(t, Instant(-2), Instant(5).Add(-7))
}
