package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/timer/timer/server"
)

func httpIdle() scenario {
	return scenario{
		name:  "http/idle",
		about: "Redis commands from a server whose categories each have a handler and a task for later",
		run: func(b *bench) error {
			window := size(b, 16*time.Second, 5*time.Second)
			idle := func(categories int) func() (figures, error) {
				return func() (figures, error) {
					site, run, err := b.timerd(server.Config{})
					if err != nil {
						return nil, err
					}
					run()
					if _, err := throughput(b.ctx, 8, categories, func(i int) error {
						return cmp.Or(
							site.send(fmt.Sprint("POST /handler/c", i), `{"handler":"`+site.url+`"}`),
							site.send(fmt.Sprint("POST /task/c", i), `{"key":1,"delay":"1h"}`))
					}); err != nil {
						return nil, err
					}
					time.Sleep(200 * time.Millisecond)
					cost, err := b.redisCost(func() error { return sleep(b.ctx, window) })
					return figures{"commands": cost.commands / window.Minutes()}, err
				}
			}
			const one = "one category"
			got, err := b.alternate(side{us, idle(1000)}, side{one, idle(1)})
			if err != nil {
				return err
			}
			b.report(row{
				work: "1,000 idle categories: commands a minute", unit: count,
				ours: got[us]["commands"], peer: one, theirs: got[one]["commands"], target: times(0.1),
			})
			return nil
		},
	}
}

func httpHanging() scenario {
	return scenario{
		name:  "http/hanging",
		about: "a healthy endpoint's task, behind a backlog for one that hangs",
		run: func(b *bench) error {
			for _, backlog := range []int{100, size(b, 100_000, 5_000)} {
				got, err := b.alternate(side{us, func() (figures, error) { return behindBacklog(b, backlog) }})
				if err != nil {
					return err
				}
				work := fmt.Sprintf("behind %d hanging", backlog)
				b.report(
					row{work: work + " that fall due at once", unit: nanoseconds, ours: got[us]["burst"], target: atMost(float64(100 * time.Millisecond))},
					row{work: work, unit: nanoseconds, ours: got[us]["later"], target: atMost(float64(100 * time.Millisecond))},
					row{work: work + ": our CPU and Redis's", unit: percent, ours: got[us]["cpu"]},
				)
			}
			return nil
		},
	}
}

func behindBacklog(b *bench, backlog int) (figures, error) {
	hanging := b.webSite(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	first, firstDone := b.receiver(1)
	second, secondDone := b.receiver(1)
	site, run, err := b.timerd(server.Config{})
	if err != nil {
		return nil, err
	}
	enqueue := func(to webSite) error { return site.send("POST /api/enqueue", `{"webhook":"`+to.url+`"}`) }
	if _, err := throughput(b.ctx, httpConnections, backlog, func(int) error { return enqueue(hanging) }); err != nil {
		return nil, err
	}
	healthy := func(to webSite, done <-chan struct{}, start func()) (time.Duration, error) {
		began := time.Now()
		if err := enqueue(to); err != nil {
			return 0, err
		}
		start()
		return b.timeUntil(began, done)
	}
	burst, err := healthy(first, firstDone, run)
	if err != nil {
		return nil, err
	}
	later, err := healthy(second, secondDone, func() {})
	if err != nil {
		return nil, err
	}
	time.Sleep(300 * time.Millisecond) // the first deliveries are being sent
	before := processCPU()
	cost, err := b.redisCost(func() error { return sleep(b.ctx, time.Second) })
	cpu := processCPU() - before + cost.cpu
	return figures{"burst": float64(burst), "later": float64(later), "cpu": 100 * cpu.Seconds()}, err
}

func httpRoutes() scenario {
	return scenario{
		name:  "http/routes",
		about: "every route, and again with ten times the tasks; listings and polls count tasks",
		run: func(b *bench) error {
			n := size(b, 2_000, 200)
			smaller := fmt.Sprint(n, " tasks")
			got, err := b.alternate(
				side{us, func() (figures, error) { return timeRoutes(b, 10*n) }},
				side{smaller, func() (figures, error) { return timeRoutes(b, n) }},
			)
			if err != nil {
				return err
			}
			for _, r := range routeSteps(webSite{}, n) {
				b.report(row{
					work: fmt.Sprintf("%s, %d tasks", r.name, 10*n), unit: perSecond,
					ours: got[us][r.name], peer: smaller, theirs: got[smaller][r.name],
				})
			}
			return nil
		},
	}
}

// A routeStep handles n tasks in so many calls.
type routeStep struct {
	name  string
	calls int
	call  func(i int) error
}

func routeSteps(site webSite, n int) []routeStep {
	const perPoll = 10
	data, receipts := jsonOfSize(100), make([][]string, n/perPoll)
	task := func(method, fields string) func(int) error {
		return func(i int) error {
			return site.send(fmt.Sprintf("%s /task/c%d", method, i%100), fmt.Sprintf(`{"key":%d%s}`, i+1, fields))
		}
	}
	return []routeStep{
		{"GET /health", n, func(int) error { return site.send("GET /health", "") }},
		{"POST /handler", n, func(i int) error {
			return site.send(fmt.Sprint("POST /handler/c", i%100), `{"handler":"`+site.url+`"}`)
		}},
		{"POST /task", n, task("POST", `,"delay":"1h","params":`+data)},
		{"GET /task", n, func(i int) error { return site.send(fmt.Sprintf("GET /task/c%d/%d", i%100, i+1), "") }},
		{"GET /tasks", 1, func(int) error { return site.send("GET /tasks", "") }},
		{"GET /tasks as JSON", 1, func(int) error { return site.send("GET /tasks", "", "Accept", "application/json") }},
		{"DELETE /task with exec", n, task("DELETE", `,"exec":true`)},
		{"DELETE /task", n, task("DELETE", "")},
		{"POST /api/enqueue", n, func(int) error { return site.send("POST /api/enqueue", `{"data":`+data+`}`) }},
		{"GET /api/dequeue", n / perPoll, func(i int) error {
			text, err := site.do(fmt.Sprint("GET /api/dequeue?limit=", perPoll), "", "X-Delay-Lease", "600")
			var jobs []struct{ Receipt string }
			err = cmp.Or(err, json.Unmarshal(text, &jobs))
			for _, job := range jobs {
				receipts[i] = append(receipts[i], job.Receipt)
			}
			return err
		}},
		{"POST /api/ack", n / perPoll, func(i int) error {
			body, err := json.Marshal(map[string][]string{"receipts": receipts[i]})
			return cmp.Or(err, site.send("POST /api/ack", string(body)))
		}},
	}
}

func timeRoutes(b *bench, n int) (figures, error) {
	site, _, err := b.timerd(server.Config{})
	if err != nil {
		return nil, err
	}
	got := figures{}
	for _, r := range routeSteps(site, n) {
		rate, err := throughput(b.ctx, httpConnections, r.calls, r.call)
		if err != nil {
			return nil, err
		}
		got[r.name] = rate * float64(n/r.calls)
	}
	return got, nil
}
