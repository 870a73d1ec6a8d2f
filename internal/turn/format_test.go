package turn

import (
	"context"
	_ "embed"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/script"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/internal/wake"
)

// format1 is what format 1 stored on January 1, 2000, as one tab-separated Redis
// command a line. Every later version must read it, so it is never edited.
//
//go:embed testdata/format1.tsv
var format1 string

func newTurns(client redis.UniversalClient) *Turns {
	b := backend.New(client, backend.Config{Prefix: "timer", LeaseTTL: time.Minute})
	sender := script.NewSender(b)
	return New(sender, lease.NewKeeper(sender), wake.NewHub(b))
}

func hour(h int) time.Time { return time.Date(2000, 1, 1, h, 0, 0, 0, time.UTC) }

func TestFormat1OpensWhole(t *testing.T) {
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client, ctx := r.Client(), t.Context()
		turns := newTurns(client)
		defer turns.backend.Stop()
		if !r.Real {
			time.Sleep(11 * time.Hour)
		}
		for line := range strings.Lines(format1) {
			var args []any
			for field := range strings.SplitSeq(strings.TrimSpace(line), "\t") {
				args = append(args, field)
			}
			require.NoError(t, client.Do(ctx, args...).Err())
		}

		statuses := make(map[string]Status)
		for l, err := range turns.List(ctx) {
			require.NoError(t, err)
			require.NoError(t, l.Err)
			statuses[l.Name] = l.Status
		}
		assert.Len(t, statuses, 4)
		assert.True(t, statuses["report"].Paused)
		assert.Equal(t, hour(10).Add(2*time.Second), statuses["report"].LastSuccess)
		assert.Equal(t, []time.Time{hour(15), hour(20), hour(25), hour(30), hour(35)}, statuses["sync"].Coming)
		assert.Equal(t, hour(8), statuses["export"].Position)
		assert.Equal(t, "bucket is full", statuses["export"].LastError)

		runs, err := turns.Turn(run.Timer, "sync").Runs(ctx)
		require.NoError(t, err)
		assert.Equal(t, []Run{{hour(5), hour(5), time.Second, "web-1:4242", 1, run.Succeeded, "", false}}, runs[1:])
		assert.Equal(t, run.Lost, runs[0].Outcome, "the run that was going on")

		step, err := turns.Turn(run.Timer, "migrate").Slots(Plan{Once: true, Attempts: 3}).Claim(ctx, Local{})
		require.NoError(t, err)
		assert.True(t, step.Ended, "a one-shot that has run stays done")

		step, err = turns.Turn(run.Timer, "sync").Slots(Plan{Interval: 5 * time.Hour, CatchUpAll: true, Attempts: 3}).Claim(ctx, Local{})
		require.NoError(t, err)
		require.NotNil(t, step.Grant, "an interrupted slot is taken over")
		info := step.Grant.Info
		assert.Equal(t, []time.Time{hour(10), hour(5)}, []time.Time{info.Planned.UTC(), info.Previous.UTC()})
		assert.Equal(t, 2, info.Attempt)

		daily, err := calendar.Daily("10:00", nil)
		require.NoError(t, err)
		ran, err := turns.Turn(run.Schedule, "report").Scheduled(ctx, daily, 0, func(context.Context) error { return nil })
		require.NoError(t, err)
		assert.True(t, ran, "a run that was asked for still comes")

		for name, owed := range map[string]int64{"digest": 1, "login": 2} {
			record, err := turns.Turn(run.RateLimit, name).look(ctx)
			require.NoError(t, err)
			assert.Equal(t, []int64{owed, (24 * time.Hour).Microseconds()}, record.rate[1:])
			ok, _, err := turns.Turn(run.RateLimit, name).Allow(ctx, 24*time.Hour, int(owed))
			require.NoError(t, err)
			assert.Equal(t, r.Real, ok, "only the real clock is past the period")
		}
	})
}

// FuzzRecord holds that any stored value is either refused as damaged, or can
// be decided on without a panic, in a few steps.
func FuzzRecord(f *testing.F) {
	for line := range strings.Lines(format1) {
		if fields := strings.Split(strings.TrimSpace(line), "\t"); fields[0] == "SET" {
			f.Add(fields[2])
		}
	}
	f.Add(`1 01 0 0 946684800`)
	f.Add(`1 1 1 1 -62104060800 c a-1 h"h" n0 l9223372036854775807`)
	f.Add(`1 946720801000000047 296801000 946720816000000000 946720800 c t0 a1 h"h" b1 s717999`)
	turns := newTurns(nil)
	f.Fuzz(func(t *testing.T, value string) {
		for _, kind := range []run.Kind{run.Timer, run.Window, run.RateLimit} {
			turn := turns.Turn(kind, "n")
			r, err := turn.read(value, backend.Stamp{Now: hour(12)})
			if err != nil {
				require.ErrorIs(t, err, backend.ErrDamaged)
				continue
			}
			if r.state != nil {
				require.Equal(t, r.state, decodeState(r.state.encode()))
			}
			_, _ = turn.status(r)
			switch kind {
			case run.Timer:
				slots := turn.Slots(Plan{Interval: time.Hour, MaxLateness: time.Minute, Attempts: 3})
				for steps := 0; ; steps++ {
					ch := slots.decide(r, Local{})
					if ch == nil || ch.lease.grants() {
						break
					}
					if ch.lease == shorten { // as the script would
						r.until = r.Now.Add(time.Second)
					}
					require.Less(t, steps, 5)
				}
				require.GreaterOrEqual(t, slots.idleAdvice(r, Local{}).Wait, time.Duration(0))
			case run.Window:
				_, err = turn.openWindow(r, Windows{Edges: calendar.Grid{Step: time.Hour}}, r.Now)
				require.NoError(t, err)
			default:
			}
		}
	})
}
