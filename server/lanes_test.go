package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/server"
)

func TestAHangingEndpointDelaysNoOtherAndSpendsNoAttempts(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		release := make(chan struct{})
		s, healthy := w.serve(server.Config{MaxAttempts: 1, PerHost: 8, Concurrency: 16, Timeout: time.Hour}), listen(t, nil)
		slow := listen(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/hangs" {
				hang(t, release)(w, r)
			}
		})
		s.putNow("slow", slow.URL+"/hangs", 100)
		for range 4 {
			slow.next()
		}
		s.putNow("healthy", healthy.URL, 1)
		healthy.next()
		s.putNow("neighbour", slow.URL+"/healthy", 1)
		assert.Equal(t, "/healthy", slow.next().URL.Path)
		slow.nothing()

		close(release)
		seen := map[string]bool{}
		for range 96 {
			seen[slow.next().body] = true
		}
		assert.Len(t, seen, 96)
		slow.nothing()
	})
}

func TestManyHangingHostsLeaveRoomForAHealthyOne(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, healthy := w.serve(server.Config{PerHost: 8, Concurrency: 20, Timeout: time.Hour}), listen(t, nil)
		for i := range 6 {
			slow := listen(t, hang(t, nil))
			s.putNow(fmt.Sprint("slow", i), slow.URL, 6)
			slow.next()
		}
		s.putNow("healthy", healthy.URL, 20)
		for range 20 {
			healthy.next()
		}
	})
}

func TestAHostHasACapOverAllItsPaths(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		release := make(chan struct{})
		s, e := w.serve(server.Config{PerHost: 4, Timeout: time.Hour}), listen(t, hang(t, release))
		for i := range 30 {
			s.enqueue("", fmt.Sprintf(`{"webhook":"%s%s"}`, e.URL, strings.Repeat("/a", 1+i%10)))
		}
		for range 4 {
			e.next()
		}
		e.nothing()
		close(release)
		for range 26 {
			e.next()
		}
	})
}

func TestABacklogFollowsItsCategoryToANewHandler(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, old, replacement := w.serve(server.Config{PerHost: 2, Timeout: time.Hour}), listen(t, hang(t, nil)), listen(t, nil)
		s.ok("POST /handler/c", `{"handler":"`+old.URL+`"}`)
		s.putNow("c", "", 20)
		old.next()
		old.nothing()
		s.ok("POST /handler/c", `{"handler":"`+replacement.URL+`"}`)
		for range 19 {
			replacement.next()
		}
	})
}

func TestAnotherServerTakesOverABacklog(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		release, config := make(chan struct{}), server.Config{PerHost: 2, MaxAttempts: 1}
		first, e := w.serve(config), listen(t, hang(t, release))
		first.putNow("c", e.URL, 20)
		e.next()
		e.nothing()
		first.stop()
		close(release)

		// Its signature tells it from the first, which may have begun one more as it stopped.
		config.Secret = "whsec_dGltZXJkIHRlc3Qgc2VjcmV0LCAzMiBieXRlcyEhISE="
		w.serve(config)
		seen := map[string]bool{}
		for signed := 0; signed < 20; {
			if d := e.next(); d.Header.Get("Webhook-Signature") != "" {
				seen[d.body] = true
				signed++
			}
		}
		assert.Len(t, seen, 20, "the interrupted delivery too")
	})
}

// letters spells a number without a digit.
func letters(n int) string {
	return strings.Map(func(digit rune) rune { return digit - '0' + 'a' }, fmt.Sprint(n))
}

func TestEndpointsThatHangDelayNoOtherOnTheirHostHoweverTheirURLsDiffer(t *testing.T) {
	t.Parallel()
	for name, path := range map[string]func(int) string{
		"an id":              func(i int) string { return fmt.Sprintf("/orders/%d/expire", i) },
		"an id of letters":   func(i int) string { return "/orders/" + letters(i) + "/expire" },
		"two ids of letters": func(i int) string { return "/shops/" + letters(i) + "/orders/" + letters(i+7) },
		"a query":            func(i int) string { return fmt.Sprint("/expire?order=", i) },
		"five endpoints":     func(i int) string { return "/" + letters(i%5) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const backlog = 200
			release, healthy := make(chan struct{}), make(chan struct{}, 50)
			s := worldAt(t, redistest.Start(t).Addr()).serve(server.Config{MaxAttempts: 1, Timeout: time.Hour})
			e := listen(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/ok" {
					healthy <- struct{}{}
				} else {
					hang(t, release)(w, r)
				}
			})
			for i := range backlog {
				s.enqueue("", `{"webhook":"`+e.URL+path(i)+`"}`)
			}
			testrig.Until(t, "half the host's places to hang", func() bool { return len(e.got) >= 32 })
			for range cap(healthy) {
				s.enqueue("", `{"webhook":"`+e.URL+`/ok"}`)
			}
			testrig.Until(t, "the healthy deliveries", func() bool { return len(healthy) == cap(healthy) })
			assert.Less(t, len(e.got)-len(healthy), 64)

			close(release)
			e.distinct(backlog + cap(healthy))
			s.awaitQueue(isEmpty)
		})
	}
}

func TestAnOperatorsLimitAndPauseOutlastAStartAndANewHandler(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		deliveries, e := w.deliveries(), listen(t, nil)
		require.NoError(t, deliveries.SetLimits(t.Context(), nil, &queue.Limit{Running: 1, Starts: 1000, Per: time.Second}))
		require.NoError(t, deliveries.PauseLane(t.Context(), "category/c"))

		s := w.serve(server.Config{PerHost: 3})
		s.putNow("c", "", 1)
		s.ok("POST /handler/c", `{"handler":"`+e.URL+`"}`)
		e.nothing()
		require.NoError(t, s.deliveries.ResumeLane(t.Context(), "category/c"))
		e.next()
		_, perLane, err := s.deliveries.Limits(t.Context())
		require.NoError(t, err)
		assert.Equal(t, queue.Limit{Running: 6, Starts: 1000, Per: time.Second}, perLane)
	})
}

func TestALimitThatRedisHasLostComesBack(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, b *bubble) {
		defer b.run(t)()
		time.Sleep(time.Second)
		require.NoError(t, b.store.Backend().Client.FlushAll(t.Context()).Err())
		time.Sleep(time.Minute)
		_, perLane, err := queue.Open(b.store, delivery.Queue()).Limits(t.Context())
		require.NoError(t, err)
		assert.Equal(t, 128, perLane.Running)
	})
}

// The fixture is what the released server stored, with its parked deliveries put off for
// centuries in place of minutes. It must never change.
func TestWhatFormat1ParkedIsDelivered(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		client, e := w.client(), listen(t, nil)
		text, err := os.ReadFile("testdata/format1.json")
		require.NoError(t, err)
		var commands [][]any
		require.NoError(t, json.Unmarshal([]byte(strings.ReplaceAll(string(text), "127.0.0.1:51243", e.Listener.Addr().String())), &commands))
		for _, command := range commands {
			require.NoError(t, client.Do(t.Context(), command...).Err())
		}
		arrivals := func(n int) (got []string) {
			for range n {
				d := e.next()
				_, password, _ := d.BasicAuth()
				got = append(got, strings.TrimSpace(d.URL.Path+" "+d.body+" "+password))
			}
			e.nothing()
			return got
		}

		s := w.serve(server.Config{MaxAttempts: 1})
		assert.ElementsMatch(t, []string{
			`/category {"cate":"busy","key":1,"params":1,"inAdvance":false}`,
			`/category {"cate":"busy","key":2,"params":2,"inAdvance":false}`,
			`/category {"cate":"busy","key":3,"params":3,"inAdvance":false}`,
			`/job {"n":1} hunter2`, `/job {"n":2} hunter2`, `/job {"n":3} hunter2`,
		}, arrivals(6))
		assert.Contains(t, s.ok("GET /task/unhandled/two", ""), `"timeToRun":1000000000,`)
		s.ok("POST /handler/unhandled", `{"handler":"`+e.URL+`/late"}`)
		s.ok("DELETE /task/busy", `{"key":4,"exec":true}`)
		assert.ElementsMatch(t, []string{
			`/late {"cate":"unhandled","key":1,"params":null,"inAdvance":false}`,
			`/late {"cate":"unhandled","key":"two","params":null,"inAdvance":false}`,
			`/category {"cate":"busy","key":4,"params":null,"inAdvance":true}`,
		}, arrivals(3))
		assert.JSONEq(t, `[{"uid":"01a2d740-3421-7507-9027-26e1f6b144fe","event":"e","data":"polled"}]`, s.ok("GET /api/dequeue", ""))

		s.awaitQueue(isEmpty)
		testrig.Until(t, "the old keys to go", func() bool {
			return len(client.Keys(t.Context(), "*parked*").Val())+len(client.Keys(t.Context(), "*backlogs").Val()) == 0
		})
	})
}

func TestAPathThatHasAnsweredIsNotTakenForAnIDOfAnEndpointThatHangs(t *testing.T) {
	t.Parallel()
	s := worldAt(t, redistest.Start(t).Addr()).serve(server.Config{PerHost: 16, Timeout: time.Hour})
	e := listen(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/orders/notify" {
			hang(t, nil)(w, r)
		}
	})
	healthy := `{"webhook":"` + e.URL + `/orders/notify"}`
	s.enqueue("", healthy)
	e.next()
	s.awaitQueue(isEmpty)
	for i := range 40 {
		s.enqueue("", `{"webhook":"`+e.URL+`/orders/`+letters(i)+`"}`)
	}
	e.distinct(13) // three quarters, and one for their common lane
	s.enqueue("", healthy)
	assert.Equal(t, "/orders/notify", e.next().URL.Path)
}
