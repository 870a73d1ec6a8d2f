package metrics_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/timer/timer"
	"github.com/timer/timer/metrics"
	"github.com/timer/timer/tasks"
	"github.com/timer/timer/timertest"
)

func Example() {
	ctx, server, mux := context.Background(), timertest.NewServer(), http.NewServeMux()
	defer server.Close()

	collector := metrics.New()
	store := server.Store(timer.Observe(collector.Observe)) // or timer.NewStore(client, ...)
	collector.Watch(store)

	registry := prometheus.NewRegistry()
	registry.MustRegister(collector)
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	emails, err := tasks.New[string](store, "emails")
	if err != nil {
		log.Fatal(err)
	}
	if _, err := store.RateLimit("welcome:ada").OnceEvery(ctx, time.Hour, func(ctx context.Context) error {
		return emails.After(ctx, "ada", time.Minute, "Welcome!")
	}); err != nil {
		log.Fatal(err)
	}

	page := httptest.NewRecorder()
	mux.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.Contains(line, `state="waiting"`) || strings.Contains(line, `outcome="ok"`) {
			fmt.Print(line)
		}
	}
	// Output:
	// timer_queue_depth{name="emails",space="tasks",state="waiting"} 1
	// timer_runs_total{kind="ratelimit",name="",outcome="ok"} 1
}

func ExampleMaxNames() {
	collector := metrics.New(metrics.MaxNames(1))
	for _, name := range []string{"first", "second", "third"} {
		t, err := timer.New(context.Background(), 0, func(context.Context) error { return nil },
			timer.Name(name), timer.Observe(collector.Observe))
		if err != nil {
			log.Fatal(err)
		}
		<-t.Done()
	}

	registry, page := prometheus.NewRegistry(), httptest.NewRecorder()
	registry.MustRegister(collector)
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.Contains(line, `outcome="ok"`) {
			fmt.Print(line)
		}
	}
	// Output:
	// timer_runs_total{kind="timer",name="(other)",outcome="ok"} 2
	// timer_runs_total{kind="timer",name="first",outcome="ok"} 1
}
