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

func TestA408IsAnAnswerUnlessItClosesAKeptConnection(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{MaxAttempts: 1})
		for connection, requests := range map[string]int{"keep-alive": 1, "close": 2} {
			e := listen(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/408" {
					w.Header().Set("Connection", connection)
					w.WriteHeader(http.StatusRequestTimeout)
				}
			})
			s.putNow(connection, e.URL, 1)
			e.next()
			s.await("/task/"+connection+"/1", 404, "")
			s.putNow(connection, e.URL+"/408", 1)
			s.await("/task/"+connection+"/1", 200, `"dead":true`)
			assert.Len(t, e.got, requests, connection)
		}
	})
}

func TestAnEndpointThatWantsACertificateSaysSo(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		e := newEndpoint(t, nil)
		e.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
		e.StartTLS()
		roots := x509.NewCertPool()
		roots.AddCert(e.Certificate())
		s := w.serve(server.Config{MaxAttempts: 1, TLS: &tls.Config{RootCAs: roots}})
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
