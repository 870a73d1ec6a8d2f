//go:build unix

package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
)

// web is the application that uses timerd: it adds tasks, receives callbacks and polls for jobs.
type web struct {
	log      *history.Log
	daemons  []*process
	client   *http.Client
	receiver *httptest.Server

	stopProducing, stop context.CancelFunc
	running             sync.WaitGroup
}

func startWeb(log *history.Log, daemons []*process, seed uint64) *web {
	w := &web{log: log, daemons: daemons, client: &http.Client{Transport: &http.Transport{}, Timeout: 2 * workload.Lease}}
	w.receiver = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var callback struct{ Key string }
		if json.NewDecoder(r.Body).Decode(&callback) == nil {
			w.note(history.Event{Op: history.Deliver, Name: workload.Webhooks.Name, ID: callback.Key})
		}
	}))
	var ctx, producing context.Context
	ctx, w.stop = context.WithCancel(context.Background())
	producing, w.stopProducing = context.WithCancel(ctx)
	for i, d := range daemons {
		rng := rand.New(rand.NewPCG(seed, uint64(i)))
		w.running.Go(func() {
			for n := 0; producing.Err() == nil; n++ {
				w.produce(d, fmt.Sprintf("%d-%d", i, n), time.Duration(rng.IntN(1500))*time.Millisecond)
				time.Sleep(workload.Webhooks.Period * time.Duration(len(daemons)))
			}
		})
		w.running.Go(func() {
			for ctx.Err() == nil {
				w.poll(d)
			}
		})
	}
	return w
}

func (w *web) close() {
	w.stop()
	w.running.Wait()
	w.receiver.Close()
	w.client.CloseIdleConnections()
}

func (w *web) note(e history.Event) {
	e.Process = workload.Timerd
	w.log.Add(e)
}

// call decodes a 200 into reply.
func (w *web) call(d *process, method, path, body string, reply any) error {
	addr := d.address()
	if addr == "" {
		return errors.New("timerd is down")
	}
	req, err := http.NewRequest(method, "http://"+addr+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("X-Delay-Timeout", "1")
	req.Header.Set("X-Delay-Lease", fmt.Sprint(workload.Lease.Seconds()))
	res, err := w.client.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return errors.New(res.Status)
	}
	return json.NewDecoder(res.Body).Decode(reply)
}

// produce adds a task for a callback and a job for a poll.
func (w *web) produce(d *process, id string, delay time.Duration) {
	add := func(job workload.Job, path, body string, due time.Time) {
		if since := history.Now(); w.call(d, http.MethodPost, path, body, &struct{}{}) == nil {
			w.note(history.Event{Op: history.Accept, Name: job.Name, ID: id, Since: since, Slot: due})
		}
	}
	due := history.Now().Add(delay).Truncate(time.Millisecond)
	add(workload.Webhooks, "/task/faults", fmt.Sprintf(`{"key":%q,"delay":%q,"handler":%q}`, id, delay, w.receiver.URL), due)
	add(workload.Polls, "/api/enqueue", fmt.Sprintf(`{"data":%q,"exec_time":%q}`, id, due.Format(time.RFC3339Nano)), due)
}

// poll takes jobs from one timerd, and acknowledges them through all at once. To wait for one
// that has yet to find a new master would outlast their lease.
func (w *web) poll(d *process) {
	var jobs []struct{ Data, Receipt string }
	if w.call(d, http.MethodGet, "/api/dequeue", "", &jobs) != nil {
		time.Sleep(50 * time.Millisecond)
		return
	}
	if len(jobs) == 0 {
		return
	}
	var receipts []string
	for _, job := range jobs {
		w.note(history.Event{Op: history.Deliver, Name: workload.Polls.Name, ID: job.Data})
		receipts = append(receipts, fmt.Sprintf("%q", job.Receipt))
	}
	body := `{"receipts":[` + strings.Join(receipts, ",") + `]}`
	for _, through := range w.daemons {
		w.running.Go(func() {
			if w.call(through, http.MethodPost, "/api/ack", body, &struct{}{}) != nil {
				_ = w.call(through, http.MethodPost, "/api/ack", body, &struct{}{}) // or else the job comes back
			}
		})
	}
}
