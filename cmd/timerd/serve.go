package main

import (
	"context"
	"log/slog"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
	"github.com/timer/timer/metrics"
	"github.com/timer/timer/server"
)

const (
	defaultHost = "127.0.0.1"
	defaultPort = "7080"
)

type serveCommand struct {
	serverFlags
	ConfFile string `env:"CONF_FILE" placeholder:"FILE" help:"A JSON file with listen-host, listen-port and cb-retry-times. Flags win over it."`
}

// serverFlags is what serve and demo share.
type serverFlags struct {
	Listen string   `env:"TIMERD_LISTEN" placeholder:"HOST:PORT" help:"Where to listen (default 127.0.0.1:7080). Any address but loopback needs --token."`
	Token  string   `env:"TIMERD_TOKEN" help:"The bearer token that every route but /health needs."`
	Memory byteSize `env:"TIMERD_MEMORY" default:"256MiB" help:"The budget for bodies, deliveries and replies. The process stays within about twice that."`
	logFlags

	WebhookSecret  []string      `group:"Delivery" env:"TIMERD_WEBHOOK_SECRET" placeholder:"whsec_..." help:"Sign deliveries as Standard Webhooks describes. Give it more than once to sign with each."`
	AllowHost      []string      `group:"Delivery" env:"TIMERD_ALLOW_HOST" placeholder:"HOST" help:"Deliver only to these: host, host:port, *.domain, an address or a CIDR range."`
	MaxAttempts    *int          `group:"Delivery" env:"TIMERD_MAX_ATTEMPTS" placeholder:"25" help:"Attempts in all, before a delivery or a polled job is dead."`
	KeepDead       *longDuration `group:"Delivery" env:"TIMERD_KEEP_DEAD" placeholder:"7d" help:"Delete the dead after this long. By default they stay."`
	WebhookTimeout time.Duration `group:"Delivery" env:"TIMERD_WEBHOOK_TIMEOUT" default:"30s" help:"How long an attempt may take."`
	PerHost        int           `group:"Delivery" env:"TIMERD_PER_HOST" default:"64" help:"Deliveries at once to one host; one endpoint gets half."`
	Concurrency    int           `group:"Delivery" env:"TIMERD_CONCURRENCY" default:"1024" help:"Deliveries at once."`
	Grace          time.Duration `group:"Delivery" env:"TIMERD_GRACE" default:"10s" help:"How long requests and deliveries may go on after SIGTERM."`
}

type logFlags struct {
	LogLevel  slog.Level `env:"TIMERD_LOG_LEVEL" default:"info" help:"debug, info, warn or error."`
	LogFormat string     `env:"TIMERD_LOG_FORMAT" default:"text" enum:"text,json" help:"text or json."`
}

func (cmd *serveCommand) Run(ctx context.Context, c *console, flags *redisFlags) error {
	log := cmd.logger(c)
	if err := cmd.applyConfFile(log); err != nil {
		return err
	}
	// Without a limit, Go lets the heap grow to twice what is in use. The limit is soft.
	if os.Getenv("GOMEMLIMIT") == "" && cmd.Memory >= server.MinMemory {
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(int64(cmd.Memory) / 2 * 3))
	}
	return cmd.serve(ctx, serveMode{
		log:        log,
		redisAddrs: flags.addrs(),
		open:       flags.open,
		ready: func(ctx context.Context, store *timer.Store, _ string) error {
			warnIfUnusable(ctx, store, log)
			return nil
		},
	})
}

// warnIfUnusable says at once what would make every request fail. The server runs on,
// since Redis may only be late.
func warnIfUnusable(ctx context.Context, store *timer.Store, log *slog.Logger) {
	switch err := store.Ping(ctx); {
	case err == nil, ctx.Err() != nil:
	case redis.HasErrorPrefix(err, "MOVED"):
		log.Error("this Redis is a node of a Cluster; start again with --redis-cluster")
	default:
		log.Warn("Redis does not answer, or takes no writes; requests get 503 until it does", "error", err)
	}
}

func (f *logFlags) logger(c *console) *slog.Logger {
	options := &slog.HandlerOptions{Level: f.LogLevel}
	if f.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(c.err, options))
	}
	return slog.New(slog.NewTextHandler(c.err, options))
}

// A serveMode is what differs between serve and demo.
type serveMode struct {
	log        *slog.Logger
	redisAddrs []string
	open       func(...timer.StoreOption) (*timer.Store, redis.UniversalClient, error)

	// ready runs beside the server once that listens at addr. An error from it
	// stops the server.
	ready func(ctx context.Context, store *timer.Store, addr string) error
}

// serve serves until ctx ends, and then drains.
func (f *serverFlags) serve(ctx context.Context, mode serveMode) error {
	config, err := f.config()
	if err != nil {
		return err
	}
	config.RedisAddrs = mode.redisAddrs
	address, err := listenAddress(f.Listen, config.Token != "")
	if err != nil {
		return err
	}
	collector := metrics.New()
	store, client, err := mode.open(timer.Logger(mode.log), timer.Observe(collector.Observe))
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	api, err := server.New(store, config)
	if err != nil {
		return usageErrorf("%w", err)
	}
	mux := operatorPages(store, collector, config.Token)
	mux.Handle("/", api)
	web, listener, err := listen(ctx, address, mux, mode.log)
	if err != nil {
		return err
	}
	mode.log.Info("listening", "addr", listener.Addr().String(), "token", config.Token != "", "version", version())

	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var wg sync.WaitGroup
	wg.Go(func() { fail(web.Serve(listener)) })
	wg.Go(func() { fail(api.Run(running)) })
	wg.Go(func() {
		if err := mode.ready(running, store, listener.Addr().String()); err != nil {
			fail(err)
		}
	})
	<-running.Done()

	mode.log.Info("draining", "grace", f.Grace)
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), f.Grace)
	defer cancel()
	if web.Shutdown(grace) != nil {
		_ = web.Close()
	}
	wg.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

func (f *serverFlags) config() (server.Config, error) {
	config := server.Config{
		Token:       strings.TrimSpace(f.Token),
		Secret:      strings.Join(f.WebhookSecret, ","),
		Memory:      int64(f.Memory),
		AllowHosts:  f.AllowHost,
		Timeout:     f.WebhookTimeout,
		PerHost:     f.PerHost,
		Concurrency: f.Concurrency,
		Grace:       f.Grace,
	}
	if f.MaxAttempts != nil {
		config.MaxAttempts = *f.MaxAttempts
	}
	if f.KeepDead != nil {
		config.KeepDead = time.Duration(*f.KeepDead)
	}
	if f.Memory < server.MinMemory {
		return config, usageErrorf("--memory must be at least %dMiB", server.MinMemory>>20)
	}
	// To the server 0 is the default, which nobody who types it means.
	for flag, positive := range map[string]bool{
		"--max-attempts":    f.MaxAttempts == nil || *f.MaxAttempts > 0,
		"--keep-dead":       f.KeepDead == nil || *f.KeepDead > 0,
		"--webhook-timeout": f.WebhookTimeout > 0,
		"--per-host":        f.PerHost > 0,
		"--concurrency":     f.Concurrency > 0,
		"--grace":           f.Grace > 0,
	} {
		if !positive {
			return config, usageErrorf("%s must be more than 0", flag)
		}
	}
	return config, nil
}
