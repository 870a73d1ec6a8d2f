package queue

import (
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/testrig/redistest"
)

// fuzzStored gives each text an empty queue on a real server.
func fuzzStored(f *testing.F, seeds []string, test func(t *testing.T, client *redis.Client, q *Queue, text string)) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	client := redistest.Start(f).Client()
	f.Fuzz(func(t *testing.T, text string) {
		require.NoError(t, client.FlushAll(t.Context()).Err())
		test(t, client, open(t, client), text)
	})
}

// runThrough claims what is due, and ends each run with a result.
func runThrough(t *testing.T, q *Queue, how Result) (ran []string) {
	for _, c := range take(t, q, 10) {
		toRun, _, err := stepper(q).ChooseSlots(t.Context(), &c)
		require.NoError(t, err)
		if len(toRun) > 0 {
			_, err = stepper(q).End(t.Context(), End(how, c))
			require.NoError(t, err)
			ran = append(ran, c.ID)
		}
	}
	return ran
}

// liveThrough holds that whatever a task's record is, the task behind it runs, and that no call
// changes a damaged record or damages a sound one.
func liveThrough(t *testing.T, client *redis.Client, q *Queue, spec Spec, text string) {
	ctx, records := t.Context(), q.keys[2]
	require.NoError(t, q.SetLimits(ctx, &Limit{Running: 10}, nil))
	fill(t, q, 2, "")
	require.NoError(t, client.HSet(ctx, records, spec.ID, text).Err())
	_, broken := decodeRecord(spec.ID, text)
	check := func(call string, err error) {
		t.Helper()
		stored, gone := client.HGet(ctx, records, spec.ID).Result()
		if broken != nil {
			require.Equal(t, text, stored, call)
		} else if gone == nil {
			_, damage := decodeRecord(spec.ID, stored)
			require.NoError(t, damage, "%s left %q", call, stored)
		}
		// A zone that this machine lacks is no damage: another may have it.
		if err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, backend.ErrInvalid) && !errors.Is(err, calendar.ErrZone) {
			require.ErrorIs(t, err, backend.ErrDamaged, call)
		}
	}

	task, err := q.Get(ctx, spec.ID)
	check("Get", err)
	assert.Equal(t, broken != nil, errors.Is(err, backend.ErrDamaged))
	if task.Schedule != nil {
		assert.NotEmpty(t, task.Schedule.String())
		coming, _ := task.ComingRuns(time.Now(), 3)
		assert.LessOrEqual(t, len(coming), 3)
	}
	assert.Contains(t, runThrough(t, q, Retried(0, errReply)), "1")
	check("a failure", nil)
	check("PauseTask", q.PauseTask(ctx, spec.ID))
	check("ResumeTask", q.ResumeTask(ctx, spec.ID))
	runThrough(t, q, Succeeded)
	check("a success", nil)
	check("Put", q.Put(ctx, spec))
	_, err = q.Reset(ctx, spec.ID, 0)
	check("Reset", err)
	runThrough(t, q, Succeeded)
	check("a run after Reset", nil)
	stats(t, q)
}

func FuzzFields(f *testing.F) {
	fuzzStored(f, []string{
		"w 0 0 1 0,l=a ", "w 7 2 1 0,l=a%20b,later=kept why", "w 0 0 1 0,l= ", "w 0 0 1 0,p=1 ", "w 0 0 1 0,w=5 ", "w 0 0 1 0,t=00-ab-cd-01 ",
		"k 1 1 1 0,e=9 ", "r 1 1 1 0,l=a,l=b ", "d 1 1 1 0,l=a ", "w 0 0 1 0,L=a ",
	}, func(t *testing.T, client *redis.Client, q *Queue, text string) {
		liveThrough(t, client, q, Spec{ID: "0", Lane: "a", After: time.Hour, MaxWait: time.Second}, text)
	})
}

func FuzzSchedule(f *testing.F) {
	const times = "1000000000:1000000000:1000000000:0:0:0:0:0:"
	every, cron := Repeat{Every: time.Second}.rule().String(), Repeat{Cron: "0 9 * * MON", Zone: "Europe/Berlin"}.rule().String()
	fuzzStored(f, []string{
		times + every, times + cron, times + every + ",c=1,j=500,a=7", times + cron + ",x=1,b=1,q=1,m=1,k=5:6,o=7:0", times + every + ",z=9:8,l=a,p=1",
		times + cron + ",h=1:999000000:" + every + "|", "9:9:4102444800000000:5:7:3:2:1:" + every, times, "1:2",
		"9:9:999999999999999999:5:7:3:2:1:" + every, "9:9:399999999999999999:5:7:3:2:1:" + every,
	}, func(t *testing.T, client *redis.Client, q *Queue, text string) {
		liveThrough(t, client, q, Spec{ID: "0", Repeat: &Repeat{Every: time.Hour}}, "w 0 0 1000000000 0,r="+text+" ")
	})
}

// Whatever a lane's entry holds, other lanes go on. One that is damaged starts nothing, and stays as it is.
func FuzzLane(f *testing.F) {
	fuzzStored(f, []string{
		"", "0 1 ", "2 0 ", "0 1 ,p=1", "0 1 ,s=1/2", "1 1 3:4102444800000000:1;5:2,l=2/5/1000000,later=kept", "0 1 ,l=1/1", "0 1 1:2", "0 2 ", "x",
		"1 0 0", "0 0 ,l=1/1",
	}, func(t *testing.T, client *redis.Client, q *Queue, text string) {
		ctx, lanes := t.Context(), q.keys[11]
		require.NoError(t, q.SetLimits(ctx, nil, &Limit{Running: 2, Starts: 5, Per: time.Hour}))
		require.NoError(t, q.Put(ctx, Spec{ID: "a1", Lane: "a"}, Spec{ID: "b1", Lane: "b"}))
		require.NoError(t, client.HSet(ctx, lanes, "a", text).Err())

		_, _, broken := q.Lane(ctx, "a")
		_, _, err := q.Lane(ctx, "b")
		require.NoError(t, err)
		_, err = q.Inspect(ctx, "a", "b")
		require.NoError(t, err)
		ran := runThrough(t, q, Succeeded)
		assert.Contains(t, ran, "b1")
		require.NoError(t, q.Put(ctx, Spec{ID: "a2", Lane: "a"}, Spec{ID: "b2", Lane: "b"}))
		ran = append(ran, runThrough(t, q, Succeeded)...)
		assert.Contains(t, ran, "b2")
		stats(t, q)
		if broken != nil {
			require.ErrorIs(t, broken, backend.ErrDamaged)
			assert.Len(t, ran, 2)
			assert.Equal(t, text, client.HGet(ctx, lanes, "a").Val())
		}
	})
}
