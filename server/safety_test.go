package server_test

import (
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/server"
)

// routes returns every described route, with a body that each takes.
func routes() map[string]string {
	all := map[string]string{}
	doc, _ := description()
	for path, item := range doc.Paths.Map() {
		for method := range item.Operations() {
			route := method + " " + strings.NewReplacer("{cate}", "c", "{key}", "1", "{id}", "s").Replace(path)
			all[route] = `{"key":1,"delay":"1h","handler":"http://hooks.test/","receipts":["1.aWQ"]}`
		}
	}
	all["PUT /api/schedules/s"] = `{"every":"1h"}`
	delete(all, "GET /metrics") // the command's
	return all
}

func TestEveryRouteButHealthNeedsTheToken(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{Token: "s3cret"})
		assert.Equal(t, "OK", s.ok("GET /health", "", "Host", "timerd.test"))
		all := routes()
		all["GET /nowhere"] = ""
		for route, body := range all {
			if route != "GET /health" {
				s := w.serve(server.Config{Token: "s3cret"}) // one would throttle so many wrong tokens
				s.refused(401, "token", route, body)
				assert.Equal(t, "Bearer", s.do(route, body, "Authorization", "Bearer wrong").header.Get("WWW-Authenticate"))
				got := s.do(route, body, "Authorization", "Bearer s3cret", "Host", "timerd.test", "X-Delay-Timeout", "0")
				assert.Contains(t, []int{200, 404, 408}, got.status, route)
			}
		}
	})
}

func TestWithoutATokenNoWebPageOrOtherMachineGetsIn(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{})
		for route, body := range routes() {
			s.refused(403, "cross-origin", route, body, "Origin", "http://evil.test")
			s.refused(403, "cross-origin", route, body, "Sec-Fetch-Site", "cross-site")
			s.refused(403, "Host", route, body, "Host", "evil.test")

			r, recorder := s.request(route, body), httptest.NewRecorder()
			r.RemoteAddr = "192.0.2.1:1234"
			s.api.ServeHTTP(recorder, r)
			assert.Equal(t, 403, recorder.Code, route)
		}
		assert.Empty(t, s.ok("GET /tasks", ""))
	})
}

func TestTargetsAreGuardedWhenGivenAndWhenUsed(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		e, open := listen(t, nil), w.serve(server.Config{})
		open.stop()
		open.putNow("c", e.URL, 1)
		open.ok("POST /task/c", `{"key":2,"delay":"0s","handler":"`+strings.Replace(e.URL, "127.0.0.1", "localhost", 1)+`"}`)

		s := w.serve(server.Config{AllowHosts: []string{"hooks.test", "192.0.2.0/24"}})
		s.refused(400, "not an allowed host", "POST /handler/c", `{"handler":"`+e.URL+`"}`)
		s.refused(400, "not an allowed host", "POST /task/c", `{"key":3,"delay":"1h","handler":"`+e.URL+`"}`)
		s.refused(400, "not an allowed host", "POST /api/enqueue", `{"webhook":"`+e.URL+`"}`)
		s.await("/task/c/1", 200, `"dead":true`)
		s.await("/task/c/2", 200, "not an allowed host")
		assert.Empty(t, e.got)
	})
}

func TestNoNodeOfTheServersOwnRedisIsATarget(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, client redis.UniversalClient, nodes ...*redistest.Server) {
		t.Cleanup(func() { _ = client.Close() })
		s := serve(t, client, server.Config{})
		for _, node := range nodes {
			for _, host := range []string{"127.0.0.1", "localhost", "0.0.0.0", "[::ffff:127.0.0.1]"} {
				body := fmt.Sprintf(`{"handler":"http://%s:%d/"}`, host, netip.MustParseAddrPort(node.Addr()).Port())
				testrig.Until(t, "the refusal of "+body, func() bool { return strings.Contains(s.do("POST /handler/c", body).body, "own Redis") })
			}
		}
		e := listen(t, nil)
		s.ok("POST /handler/c", `{"handler":"`+e.URL+`"}`)
		s.putNow("c", "", 1)
		e.next()
		s.enqueue("", "{}")
		assert.Len(t, s.poll(""), 1)
	}
	t.Run("single", func(t *testing.T) {
		t.Parallel()
		node := redistest.Start(t)
		check(t, node.Client(), node)
	})
	t.Run("socket", func(t *testing.T) {
		t.Parallel()
		socket := filepath.Join(t.TempDir(), "s")
		node := redistest.Start(t, "--unixsocket", socket)
		check(t, redis.NewClient(&redis.Options{Network: "unix", Addr: socket}), node)
	})
	t.Run("sentinel", func(t *testing.T) {
		t.Parallel()
		sentinel := redistest.StartSentinel(t)
		check(t, redis.NewFailoverClient(sentinel.Options()), append(sentinel.Servers, sentinel.Sentinels...)...)
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		cluster := redistest.StartCluster(t, 1)
		options := cluster.Options()
		options.Addrs = options.Addrs[:1]
		check(t, redis.NewClusterClient(options), cluster.Servers...)
	})
}

func TestSizeLimits(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, e := w.serve(server.Config{}), listen(t, nil)
		longURL := e.URL + "/" + strings.Repeat("p", 4095-len(e.URL))
		s.ok("POST /task/c", `{"key":1,"delay":"0s","handler":"`+longURL+`","params":`+textOfSize(1<<20)+`}`)
		assert.Contains(t, e.next().body, textOfSize(1<<20))

		s.refused(413, "1 MiB", "POST /task/c", `{"key":1,"delay":"0s","params":`+textOfSize(1<<20+1)+`}`)
		s.refused(413, "1 MiB", "POST /api/enqueue", `{"data":`+textOfSize(1<<20+1)+`}`)
		s.refused(400, "limit is 4096", "POST /handler/c", `{"handler":"`+longURL+`p"}`)

		huge := `{"ignored":` + textOfSize(2<<20) + `}`
		for _, length := range []int64{int64(len(huge)), -1} {
			r, recorder := s.request("POST /api/enqueue", huge), httptest.NewRecorder()
			r.RemoteAddr, r.ContentLength = "127.0.0.1:1", length
			s.api.ServeHTTP(recorder, r)
			assert.Equal(t, 413, recorder.Code)
			assert.Contains(t, recorder.Body.String(), "2 MiB")
		}

		r, recorder := s.request("POST /api/enqueue", "{}"), httptest.NewRecorder()
		r.RemoteAddr, r.Body = "127.0.0.1:1", io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
		s.api.ServeHTTP(recorder, r)
		assert.Equal(t, 400, recorder.Code)
		s.noJob("")
	})
}

func TestTheNumbersOfNamesAreLimitedAcrossServers(t *testing.T) {
	t.Parallel()
	w := worldAt(t, redistest.Start(t).Addr())
	s, other, client := w.serve(server.Config{}), w.serve(server.Config{}), w.client()
	const racers = 50
	// Most names are copies of the first, made in Redis. Twice as many as then fit ask at once.
	fill := func(route, body, set string, limit int, copyAs func(pipe redis.Pipeliner, key, name string)) {
		s.ok(route+"0", body)
		keys := client.Keys(t.Context(), "*:http1:"+set).Val()
		require.Len(t, keys, 1)
		_, err := client.Pipelined(t.Context(), func(pipe redis.Pipeliner) error {
			for i := range limit - racers - 1 {
				copyAs(pipe, keys[0], fmt.Sprint("copy", i))
			}
			return nil
		})
		require.NoError(t, err)
		var wg sync.WaitGroup
		statuses := make([]int, 2*racers)
		for i := range statuses {
			wg.Go(func() { statuses[i] = []*site{s, other}[i%2].do(fmt.Sprint(route, i+1), body).status })
		}
		wg.Wait()
		assert.ElementsMatch(t, slices.Repeat([]int{200, 429}, racers), statuses)
		other.refused(429, fmt.Sprint("limit of ", limit), route+"more", body)
		other.ok(route+"0", body)
	}
	use := func(pipe redis.Pipeliner, key, name string) {
		pipe.ZAdd(t.Context(), key, redis.Z{Member: name, Score: float64(time.Now().UnixMilli())})
	}
	const handler = `{"handler":"http://hooks.test/"}`
	fill("POST /api/enqueue?queue=q", "{}", "queues", 1000, use)
	fill("POST /task/c", `{"key":1,"delay":"1h"}`, "categories", 10_000, use)
	fill("POST /handler/c", handler, "handlers", 10_000, func(pipe redis.Pipeliner, key, name string) {
		pipe.HSet(t.Context(), key, name, "http://hooks.test/")
	})
	s.ok("DELETE /handler/c0", "")
	s.ok("POST /handler/more", handler)
}

func TestOpenPollsAreLimited(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, statuses := w.serve(server.Config{MaxPolls: 2}), make(chan int, 3)
		for range 3 {
			go func() { statuses <- s.do("GET /api/dequeue?limit=1", "", "X-Delay-Timeout", "30").status }()
		}
		assert.Equal(t, 429, <-statuses)
		for range 2 {
			s.enqueue("", "{}")
			assert.Equal(t, 200, <-statuses)
		}
	})
}

func TestWhileRedisIsAwayTheAnswerIs503(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		client, network := w.faulty()
		s, e := serve(t, client, server.Config{MaxAttempts: 1}), listen(t, nil)
		s.ok("POST /handler/kept", `{"handler":"`+e.URL+`"}`)
		s.ok("POST /task/kept", `{"key":1,"delay":"1s"}`)

		network.Cut()
		var wg sync.WaitGroup
		for route, body := range routes() {
			if route != "GET /openapi.yaml" {
				wg.Go(func() { s.refused(503, "Redis", route, body) })
			}
		}
		wg.Wait()
		network.Heal()
		s.await("/health", 200, "OK")
		assert.Contains(t, e.next().body, "kept")
	})
}

func TestLostRepliesCostNoAttemptAndRepeatNoDelivery(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		client, network := w.faulty()
		s, e := serve(t, client, server.Config{MaxAttempts: 1, PerHost: 2}), listen(t, nil)
		s.ok("POST /handler/c", `{"handler":"`+e.URL+`"}`)
		const tasks = 40
		for key := range tasks {
			network.DropReplies(1)
			s.ok("POST /task/c", fmt.Sprintf(`{"key":%d,"delay":"%dms"}`, key+1, key%3*10))
		}
		seen := map[string]bool{}
		for range tasks {
			seen[e.next().body] = true
		}
		assert.Len(t, seen, tasks)
		assert.Positive(t, network.Dropped())
		e.nothing()
	})
}

func TestADamagedTaskHarmsNoOther(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		first, e, client := w.serve(server.Config{}), listen(t, nil), w.client()
		first.stop() // or it might claim the task while that is sound
		first.putNow("c", "", 2)
		keys := client.Keys(t.Context(), "*http.payloads:deliveries").Val()
		require.Len(t, keys, 1)
		require.NoError(t, client.HSet(t.Context(), keys[0], "c/1", "junk").Err())
		s := w.serve(server.Config{})
		s.refused(500, "unreadable", "GET /task/c/1", "")
		assert.NotContains(t, s.ok("GET /tasks", ""), "key=1")
		s.ok("POST /handler/c", `{"handler":"`+e.URL+`"}`)
		assert.Contains(t, e.next().body, `"key":2`)
		e.nothing()
		assert.Equal(t, "junk", client.HGet(t.Context(), keys[0], "c/1").Val())
	})
}

func TestAFullRedisRefusesNewWorkAndDrains(t *testing.T) {
	t.Parallel()
	w := worldAt(t, redistest.Start(t).Addr())
	s := w.serve(server.Config{})
	uid := s.enqueue("", "{}")
	require.NoError(t, w.client().ConfigSet(t.Context(), "maxmemory", "1").Err())
	s.refused(503, "maxmemory", "GET /health", "")
	s.refused(503, "memory", "POST /api/enqueue", "{}")
	s.refused(503, "memory", "POST /handler/c", `{"handler":"http://hooks.test/"}`)
	assert.Equal(t, uid, s.poll("")[0].UID)
}

func TestBadConfigurationNamesItself(t *testing.T) {
	store, err := timer.NewStore(worldAt(t, "127.0.0.1:0").client())
	require.NoError(t, err)
	for cause, config := range map[string]server.Config{
		"secret":       {Secret: "hunter2"},
		"allowed host": {AllowHosts: []string{"a b"}},
		"MaxAttempts":  {MaxAttempts: -1},
		"Timeout":      {Timeout: -1},
		"KeepDead":     {KeepDead: -1},
		"64 MiB":       {Memory: 256},
		"secret 2":     {Secret: "whsec_dGltZXJkIHRlc3Qgc2VjcmV0LCAzMiBieXRlcyEhISE=,hunter2"},
		"Token":        {Token: "hunter2\nx"},
	} {
		_, err := server.New(store, config)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err = server.New(nil, server.Config{})
	assert.ErrorContains(t, err, "Store")
}

func TestHealthFailsWheneverAJobWouldBeRefused(t *testing.T) {
	t.Parallel()
	for cause, spoil := range map[string]func(*testing.T, *redis.Client){
		"READONLY": func(t *testing.T, c *redis.Client) {
			master := redistest.Start(t)
			host, port, _ := net.SplitHostPort(master.Addr())
			require.NoError(t, c.Do(t.Context(), "replicaof", host, port).Err())
		},
		"NOREPLICAS": func(t *testing.T, c *redis.Client) {
			require.NoError(t, c.ConfigSet(t.Context(), "min-replicas-to-write", "1").Err())
		},
		"MISCONF": func(t *testing.T, c *redis.Client) {
			// Its snapshot cannot take the place of a folder.
			require.NoError(t, os.Mkdir(filepath.Join(c.ConfigGet(t.Context(), "dir").Val()["dir"], "dump.rdb"), 0o700))
			require.NoError(t, c.ConfigSet(t.Context(), "save", "3600 1").Err())
			require.NoError(t, c.BgSave(t.Context()).Err())
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			w := worldAt(t, redistest.Start(t).Addr())
			s := w.serve(server.Config{})
			s.ok("GET /health", "")
			client := w.client()
			spoil(t, client)
			testrig.Until(t, "Redis to refuse a write", func() bool { return client.Set(t.Context(), "k", 1, 0).Err() != nil })
			// Some versions of Redis let a script write without replicas.
			if s.do("POST /api/enqueue", "{}").status == 200 {
				assert.Equal(t, "NOREPLICAS", cause)
				s.ok("GET /health", "")
			} else {
				s.await("/health", 503, cause)
			}
		})
	}
}

func TestWrongTokensAreThrottled(t *testing.T) {
	inBubbleWith(t, server.Config{Token: "s3cret"}, func(t *testing.T, b *bubble) {
		for range 10 {
			assert.Equal(t, 401, b.status("GET /tasks", "", "Authorization", "Bearer wrong"))
		}
		assert.Equal(t, 429, b.status("GET /tasks", "", "Authorization", "Bearer wrong"))
		assert.Equal(t, 200, b.status("GET /health", ""))
		time.Sleep(time.Second)
		assert.Equal(t, 200, b.status("GET /tasks", "", "Authorization", "Bearer s3cret"))
	})
}
