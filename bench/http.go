package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/server"
)

const (
	httpConnections = 64
	bareHTTP        = "bare net/http"
)

// A webSite is a handler on a loopback port, and a client of it.
type webSite struct {
	url    string
	client *http.Client
}

func (b *bench) webSite(h http.Handler) webSite {
	web, transport := httptest.NewServer(h), &http.Transport{MaxIdleConnsPerHost: httpConnections, DisableCompression: true}
	b.cleanup(web.Close)
	b.cleanup(transport.CloseIdleConnections)
	return webSite{web.URL, &http.Client{Transport: transport}}
}

// do sends a request such as "POST /task/c", and returns the body of a 200.
func (s webSite) do(route, body string, header ...string) ([]byte, error) {
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequest(method, s.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	reply, err := s.client.Do(r)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s %s", route, reply.Status, text)
	}
	return text, err
}

func (s webSite) send(route, body string, header ...string) error {
	_, err := s.do(route, body, header...)
	return err
}

// timerd serves from an empty Redis. Deliveries begin when run is called.
func (b *bench) timerd(config server.Config) (site webSite, run func(), err error) {
	store, err := timer.NewStore(b.client(), timer.Logger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return site, nil, err
	}
	config.Grace = time.Millisecond
	api, err := server.New(store, config)
	if err != nil {
		return site, nil, err
	}
	site = b.webSite(api)
	var wg sync.WaitGroup
	ctx, cancel := context.WithCancel(b.ctx)
	b.cleanup(wg.Wait)
	b.cleanup(cancel)
	return site, func() { wg.Go(func() { _ = api.Run(ctx) }) }, b.flush()
}

// jsonOfSize returns an object of about n bytes.
func jsonOfSize(n int) string {
	const item = `{"sku":"A-10442","quantity":3,"price":19.99}`
	return `{"order":9007199254740993,"items":[` + strings.Repeat(item+",", max(n/len(item)-1, 0)) + item + `]}`
}

func httpEnqueue() scenario {
	return scenario{
		name:  "http/enqueue",
		about: "enqueueing over 64 connections, beside a handler that only reads the same body",
		run: func(b *bench) error {
			calls := size(b, 30_000, 3_000)
			for _, bytes := range []int{100, 1000} {
				data, at := jsonOfSize(bytes), time.Now().Unix()+3600
				rate := func(site webSite, route string) (figures, error) {
					rate, err := throughput(b.ctx, httpConnections, calls, func(i int) error {
						if route == "POST /api/enqueue" {
							return site.send(route, fmt.Sprintf(`{"exec_time":%d,"data":%s}`, at+int64(i%3600), data))
						}
						return site.send(route, fmt.Sprintf(`{"key":%d,"timestamp":%d,"params":%s}`, i+1, at+int64(i%3600), data))
					})
					return figures{"rate": rate}, err
				}
				sides := []side{{bareHTTP, func() (figures, error) {
					return rate(b.webSite(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						_, _ = io.Copy(io.Discard, r.Body)
						w.Header().Set("Content-Type", "application/json")
						_, _ = io.WriteString(w, `{"code":200,"msg":"OK"}`)
					})), "POST /api/enqueue")
				}}}
				for _, route := range []string{"POST /api/enqueue", "POST /task/orders"} {
					sides = append(sides, side{route, func() (figures, error) {
						site, run, err := b.timerd(server.Config{})
						if err != nil {
							return nil, err
						}
						run()
						return rate(site, route)
					}})
				}
				got, err := b.alternate(sides...)
				if err != nil {
					return err
				}
				for _, s := range sides[1:] {
					b.report(row{
						work: fmt.Sprintf("%s, %d B", s.name, len(data)), unit: perSecond,
						ours: got[s.name]["rate"], peer: bareHTTP, theirs: got[bareHTTP]["rate"], target: times(0.5),
					})
				}
			}
			return nil
		},
	}
}

// receiver returns an endpoint, and a channel that closes at its nth request.
func (b *bench) receiver(n int) (webSite, <-chan struct{}) {
	var got atomic.Int64
	done := make(chan struct{})
	return b.webSite(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if got.Add(1) == int64(n) {
			close(done)
		}
	})), done
}

// timeUntil returns how long after began done is closed.
func (b *bench) timeUntil(began time.Time, done <-chan struct{}) (time.Duration, error) {
	select {
	case <-done:
		return time.Since(began), nil
	case <-b.ctx.Done():
		return 0, b.ctx.Err()
	}
}

func httpDeliver() scenario {
	return scenario{
		name:  "http/deliver",
		about: "draining due deliveries over 64 connections, beside a client that only posts the same body",
		run: func(b *bench) error {
			n := size(b, 20_000, 3_000)
			for _, bytes := range []int{100, 1000} {
				data := jsonOfSize(bytes)
				got, err := b.alternate(
					side{bareHTTP, func() (figures, error) {
						to, _ := b.receiver(n)
						rate, err := throughput(b.ctx, httpConnections, n, func(int) error { return to.send("POST /", data) })
						return figures{"rate": rate}, err
					}},
					side{"webhooks", func() (figures, error) {
						return drainDeliveries(b, n, func(site webSite, url string, _ int) error {
							return site.send("POST /api/enqueue", `{"webhook":"`+url+`","data":`+data+`}`)
						})
					}},
					side{"callbacks", func() (figures, error) {
						return drainDeliveries(b, n, func(site webSite, _ string, i int) error {
							return site.send("POST /task/orders", fmt.Sprintf(`{"key":%d,"delay":"0s","params":%s}`, i+1, data))
						})
					}},
				)
				if err != nil {
					return err
				}
				for _, kind := range []string{"webhooks", "callbacks"} {
					b.report(row{
						work: fmt.Sprintf("deliver %s, %d B", kind, len(data)), unit: perSecond,
						ours: got[kind]["rate"], peer: bareHTTP, theirs: got[bareHTTP]["rate"], target: times(0.5),
					})
				}
			}
			return nil
		},
	}
}

func drainDeliveries(b *bench, n int, put func(site webSite, url string, i int) error) (figures, error) {
	to, done := b.receiver(n)
	site, run, err := b.timerd(server.Config{PerHost: 2 * httpConnections}) // one endpoint gets half
	if err != nil {
		return nil, err
	}
	if err := site.send("POST /handler/orders", `{"handler":"`+to.url+`"}`); err != nil {
		return nil, err
	}
	if _, err := throughput(b.ctx, httpConnections, n, func(i int) error { return put(site, to.url, i) }); err != nil {
		return nil, err
	}
	began := time.Now()
	run()
	took, err := b.timeUntil(began, done)
	return figures{"rate": float64(n) / took.Seconds()}, err
}

func httpWake() scenario {
	return scenario{
		name:  "http/wake",
		about: "from a job's due time until one of 64 waiting polls has it",
		run: func(b *bench) error {
			got, err := b.alternate(side{us, func() (figures, error) { return wakePolls(b, size(b, 1000, 100)) }})
			if err != nil {
				return err
			}
			b.report(
				row{work: "poll woken, p50", unit: nanoseconds, ours: got[us]["p50"]},
				row{work: "poll woken, p99", unit: nanoseconds, ours: got[us]["p99"], target: atMost(float64(10 * time.Millisecond))},
				row{work: "jobs handed over early", unit: count, ours: got[us]["early"], target: exactly(0)},
			)
			return nil
		},
	}
}

func wakePolls(b *bench, jobs int) (figures, error) {
	var pollers sync.WaitGroup
	b.cleanup(pollers.Wait)
	site, run, err := b.timerd(server.Config{})
	if err != nil {
		return nil, err
	}
	run()
	lateness := make(chan time.Duration, jobs)
	for range httpConnections {
		pollers.Go(func() {
			// Each ends with an error when the server stops.
			for text, err := site.do("GET /api/dequeue", "", "X-Delay-Timeout", "60"); err == nil; text, err = site.do("GET /api/dequeue", "", "X-Delay-Timeout", "60") {
				var polled []struct{ Data time.Time }
				now := time.Now()
				_ = json.Unmarshal(text, &polled)
				for _, job := range polled {
					lateness <- now.Sub(job.Data)
				}
			}
		})
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for range jobs {
		due := time.Now().Add(20*time.Millisecond + time.Duration(rng.Int64N(200_000))*time.Microsecond).Truncate(time.Microsecond)
		if err := site.send("POST /api/enqueue", fmt.Sprintf(`{"exec_time":%q,"data":%[1]q}`, due.Format(time.RFC3339Nano))); err != nil {
			return nil, err
		}
		time.Sleep(2 * time.Millisecond)
	}
	var all []float64
	early := 0.0
	for len(all) < jobs {
		select {
		case late := <-lateness:
			all = append(all, float64(late))
			if late < 0 {
				early++
			}
		case <-b.ctx.Done():
			return nil, b.ctx.Err()
		}
	}
	return figures{"p50": percentile(all, 50), "p99": percentile(all, 99), "early": early}, nil
}
