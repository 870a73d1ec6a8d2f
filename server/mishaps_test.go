package server_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/server"
)

func TestAPollWithABodyNoticesThatItsClientHasGone(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{MaxPolls: 1})
		open := func(polls int) func() bool {
			return func() bool {
				full := s.do("GET /api/dequeue?queue=other", "", "X-Delay-Timeout", "0").status == http.StatusTooManyRequests
				return full == (polls == 1)
			}
		}
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		var client sync.WaitGroup
		client.Go(func() {
			for ctx.Err() == nil { // the probe may have the only place
				if reply, err := s.web.Client().Do(s.request("GET /api/dequeue", "{}", "X-Delay-Timeout", "60").WithContext(ctx)); err == nil {
					_ = reply.Body.Close()
				}
			}
		})
		require.Eventually(t, open(1), patience, 10*time.Millisecond)
		leave()
		client.Wait()
		require.Eventually(t, open(0), patience, 10*time.Millisecond, "it would take the next job, and lose it")
	})
}

// slowParks is a Redis hook that, once it is armed, holds up each call that parks a task.
type slowParks struct {
	armed         atomic.Bool
	held, release chan struct{}
}

func (*slowParks) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*slowParks) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h *slowParks) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "evalsha" && strings.Contains(cmd.String(), " park ") && h.armed.CompareAndSwap(true, false) {
			close(h.held)
			<-h.release
		}
		return next(ctx, cmd)
	}
}

func TestADeliveryThatIsSlowToBeParkedIsNotForgotten(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		client, parks := w.client(), &slowParks{held: make(chan struct{}), release: make(chan struct{})}
		client.AddHook(parks)
		answer := make(chan struct{})
		s, e := serve(t, client, server.Config{PerHost: 2}), listen(t, hang(t, answer))
		release := sync.OnceFunc(func() { close(parks.release) })
		defer release()
		backlog := func(want bool) func() bool {
			return func() bool { return len(client.Keys(t.Context(), "*backlogs*").Val()) > 0 == want }
		}
		s.putNow("first", e.URL, 2)
		e.next()
		require.Eventually(t, backlog(true), patience, 10*time.Millisecond)
		time.Sleep(lull)

		parks.armed.Store(true)
		s.putNow("slow", e.URL, 1)
		<-parks.held
		close(answer)
		require.Eventually(t, backlog(false), patience, 10*time.Millisecond)
		release()
		assert.Contains(t, e.next().body+e.next().body, `"slow"`)
	})
}

func TestAnAttemptIsResentOnceAtMostAndOnlyIfItGotNoAnswer(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		const kept = 6
		release := make(chan struct{})
		s, e := w.serve(server.Config{MaxAttempts: 1}), listen(t, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/408":
				w.WriteHeader(http.StatusRequestTimeout)
			case "/hangs-up":
				panic(http.ErrAbortHandler)
			default:
				hang(t, release)(w, r)
			}
		})
		s.putNow("c", e.URL, kept)
		for range kept {
			e.next()
		}
		close(release)
		require.Eventually(t, func() bool { return s.ok("GET /tasks", "") == "" }, patience, 10*time.Millisecond)
		for path, requests := range map[string]int{"408": 1, "hangs-up": 2} {
			s.putNow(path, e.URL+"/"+path, 1)
			s.await("/task/"+path+"/1", 200, `"dead":true`)
			for range requests {
				e.next()
			}
			e.nothing()
		}
	})
}

func TestAnEndpointMaySpeakHTTP2(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		e := newEndpoint(t, nil)
		e.EnableHTTP2 = true
		e.StartTLS()
		w.serve(server.Config{TLS: e.trust()}).putNow("c", e.URL, 1)
		got := e.next()
		assert.Equal(t, 2, got.ProtoMajor)
		assert.NotContains(t, got.Header, "Idempotency-Key")
	})
}

func (e *endpoint) trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(e.Certificate())
	return &tls.Config{RootCAs: roots}
}

func TestAnEndpointThatWantsACertificateSaysSo(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		e := newEndpoint(t, nil)
		e.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
		e.StartTLS()
		s := w.serve(server.Config{MaxAttempts: 1, TLS: e.trust()})
		s.putNow("c", e.URL, 1)
		s.await("/task/c/1", 200, "certificate required")
	})
}

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	inBubble(t, func(t *testing.T, b *bubble) {
		for _, c := range []struct {
			route, body string
			status      int
		}{
			{"POST /task/c/", `{"key":1,"delay":"1h"}`, 200},
			{"GET /task/c/1", "", 200},
			{"GET /tasks/", "", 200},
			{"DELETE /task/c/", `{"key":1}`, 200},
			{"GET /task/c/1", "", 404},
			{"POST /api/enqueue/?Queue=mine", "", 200},
			{"GET /api/dequeue", "", 408},
			{"GET /api/dequeue?LIMIT=none", "", 400},
			{"GET /api/dequeue/?queue=mine", "", 200},
		} {
			assert.Equal(t, c.status, b.status(c.route, c.body), c.route)
		}
	})
}

func TestAJobThatCannotBeReadIsDeadAndEndsNoPoll(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, client := w.serve(server.Config{}), w.client()
		damaged := s.enqueue("", "")
		keys := client.Keys(t.Context(), "*http.payloads*").Val()
		require.NoError(t, client.HSet(t.Context(), keys[0], damaged, "nonsense").Err())
		sound := s.enqueue("", fmt.Sprintf(`{"delay":"%v"}`, lull))

		jobs := s.poll("?limit=1")
		assert.True(t, slices.ContainsFunc(jobs, func(j job) bool { return j.UID == sound }), jobs)
		dead := strings.Replace(keys[0], "payloads", "dead", 1)
		assert.Equal(t, []string{damaged}, client.ZRange(t.Context(), dead, 0, -1).Val())
		assert.Equal(t, 1, strings.Count(s.log.String(), damaged))
	})
}
