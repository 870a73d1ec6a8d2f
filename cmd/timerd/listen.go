package main

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/timer/timer"
	"github.com/timer/timer/dashboard"
	"github.com/timer/timer/internal/access"
	"github.com/timer/timer/metrics"
)

// operatorPages serves the store's metrics at /metrics, and its dashboard at /ui/.
func operatorPages(store *timer.Store, collector *metrics.Collector, token string) *http.ServeMux {
	collector.Watch(store)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", access.New(token).Protect(metricsPage(collector)))
	mux.Handle("/ui/", dashboard.New(store, dashboard.Token(token)))
	return mux
}

// listen returns a server that waits for no client without a bound, and its listener.
func listen(ctx context.Context, address string, handler http.Handler, log *slog.Logger) (*http.Server, net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, nil, err
	}
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      time.Minute, // polls and listings extend their own
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}, listener, nil
}

// listenAddress also takes a port alone, which is on loopback.
func listenAddress(text string, hasToken bool) (string, error) {
	text = cmp.Or(strings.TrimSpace(text), defaultPort)
	if strings.Trim(text, "0123456789") == "" {
		text = net.JoinHostPort(defaultHost, text)
	}
	host, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = net.LookupPort("tcp", cmp.Or(port, "none"))
	}
	if err != nil {
		return "", usageErrorf("cannot listen on %q: it is not HOST:PORT", text)
	}
	if !hasToken && !access.Loopback(host) {
		return "", usageErrorf("other machines can reach %q, so it needs a token: pass --token or set TIMERD_TOKEN, or use --listen %s", text, net.JoinHostPort(defaultHost, port))
	}
	return text, nil
}

// metricsPage serves the collector's metrics, with those of the process.
func metricsPage(collector *metrics.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}
