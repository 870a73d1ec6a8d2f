package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/command"
	"github.com/timer/timer/internal/crontab"
	innerrun "github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/metrics"
)

type cronCommand struct {
	File  text   `arg:"" help:"A user's crontab. A comment like '# name: backup' names the line below it."`
	Check bool   `help:"Only check the file, and print the coming runs. It needs no Redis."`
	JSON  bool   `help:"With --check, print JSON instead of a table."`
	Zone  string `short:"z" aliases:"tz" env:"TIMERD_ZONE" default:"UTC" help:"The zone of the lines that have no CRON_TZ above them, like Europe/Berlin. The default is UTC."`

	Rerun       bool          `env:"TIMERD_RERUN" help:"Run a slot again elsewhere if its host dies or is stopped. Only for commands that are safe to repeat."`
	MaxLateness time.Duration `env:"TIMERD_MAX_LATENESS" default:"5m" placeholder:"5m" help:"Skip and report a slot that would start later than this; 0 is no limit."`
	Grace       time.Duration `env:"TIMERD_GRACE" default:"10s" placeholder:"10s" help:"How long commands may go on after timerd gets SIGTERM, before they get it too."`

	Listen string `env:"TIMERD_LISTEN" placeholder:"HOST:PORT" help:"Serve the dashboard, /metrics and /health here. Any address but loopback needs --token."`
	Token  string `env:"TIMERD_TOKEN" help:"The bearer token that the dashboard and /metrics need."`
	logFlags
}

// guardCommand is the process that timerd cron starts beside itself.
type guardCommand struct{}

const guardName = "cron-guard"

func (guardCommand) Run() error { return command.Guard(os.Stdin) }

func (cmd *cronCommand) Run(ctx context.Context, c *console, redis *redisFlags) error {
	switch {
	case cmd.MaxLateness < 0 || cmd.Grace < 0:
		return usageErrorf("--max-lateness and --grace must not be negative")
	case cmd.JSON && !cmd.Check:
		return usageErrorf("--json goes with --check; for a log in JSON, use --log-format json")
	}
	file, err := cmd.read(c)
	if err != nil {
		return err
	}
	if cmd.Check {
		return cmd.printComing(c, file)
	}
	if err := cmd.refuse(c, missingOnThisHost(file.Jobs)); err != nil {
		return err
	}
	if strings.TrimSpace(redis.Redis) == "" {
		return usageErrorf("no Redis is named, through which the hosts share the slots: pass --redis redis://HOST:6379 or set REDIS_URL, or only check the file with --check")
	}
	log := cmd.logger(c)
	for _, w := range file.Warnings {
		log.Warn(w.Text, "file", string(cmd.File), "line", w.Line)
	}
	defer surviveHangUps(log)()
	return cmd.runJobs(ctx, file.Jobs, redis, log)
}

// surviveHangUps keeps SIGHUP from killing the commands. People send it to have a file
// read again, and a terminal does when it closes.
func surviveHangUps(log *slog.Logger) (stop func()) {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		for range hangUps {
			log.Warn("SIGHUP is ignored; restart timerd to have it read the crontab again")
		}
	}()
	return func() {
		signal.Stop(hangUps)
		close(hangUps)
	}
}

// runJobs runs the jobs until ctx ends, and then waits for their commands.
func (cmd *cronCommand) runJobs(ctx context.Context, jobs []crontab.Job, redis *redisFlags, log *slog.Logger) error {
	collector := metrics.New()
	shared, client, err := redis.open(timer.Logger(log), timer.Observe(collector.Observe))
	if err != nil {
		return err
	}
	defer client.Close()
	if cmd.Listen != "" {
		web, err := cmd.serve(ctx, shared, collector, log)
		if err != nil {
			return err
		}
		defer web.Close()
	}
	runner, err := command.NewRunner(redis.LeaseTTL, guardName)
	if err != nil {
		return err
	}
	defer runner.Close()

	host := cronHost{store: shared, runner: runner, log: log, env: slices.DeleteFunc(os.Environ(), isOwnSetting)}
	running, stop := context.WithCancel(ctx)
	var timers []*timer.Timer
	defer func() {
		stop()
		for _, t := range timers {
			<-t.Done()
		}
	}()
	for _, job := range jobs {
		opts := []timer.Option{timer.NodeWide(shared, job.Name), timer.MaxLateness(cmd.MaxLateness), timer.Grace(cmd.Grace)}
		if !cmd.Rerun {
			opts = append(opts, timer.AtMostOnce())
		}
		t, err := timer.At(running, job.Schedule, func(ctx context.Context) error { return host.run(ctx, job) }, opts...)
		if err != nil {
			return fmt.Errorf("%s:%d: %w", cmd.File, job.Line, err)
		}
		timers = append(timers, t)
		log.Info("scheduled", "name", job.Name, "line", job.Line, "schedule", fmt.Sprint(job.Schedule))
	}
	<-ctx.Done()
	log.Info("draining", "grace", cmd.Grace)
	return nil
}

// serve serves the operator's pages in the background. Commands go on whatever becomes of that.
func (cmd *cronCommand) serve(ctx context.Context, shared *timer.Store, collector *metrics.Collector, log *slog.Logger) (*http.Server, error) {
	token := strings.TrimSpace(cmd.Token)
	address, err := listenAddress(cmd.Listen, token != "")
	if err != nil {
		return nil, err
	}
	mux := operatorPages(shared, collector, token)
	mux.Handle("GET /{$}", http.RedirectHandler("/ui/", http.StatusFound))
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, r *http.Request) {
		if shared.Ping(r.Context()) != nil {
			http.Error(w, "Redis does not answer, or takes no writes", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	web, listener, err := listen(ctx, address, mux, log)
	if err != nil {
		return nil, err
	}
	log.Info("listening", "addr", listener.Addr().String(), "token", token != "", "version", version())
	go func() {
		if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("no longer listening", "error", err)
		}
	}()
	return web, nil
}

// isOwnSetting reports whether a variable is one of timerd's, among which are its secrets.
func isOwnSetting(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return strings.HasPrefix(name, "TIMERD_") || slices.Contains([]string{"REDIS_URL", "REDIS_CLUSTER", "REDIS_CA", "REDIS_CERT", "REDIS_KEY"}, name)
}

// A cronHost runs the slots that this process wins.
type cronHost struct {
	store  *timer.Store
	runner *command.Runner
	log    *slog.Logger
	env    []string
}

// run is the callback of a job's timer, which reports its error.
func (h cronHost) run(ctx context.Context, job crontab.Job) error {
	this := timer.RunFrom(ctx)
	began := time.Now()
	slot := this.Planned.Format(time.RFC3339)
	log := h.log.With("name", job.Name)
	record := (*store.Store)(h.store).Turns().Turn(innerrun.Timer, job.Name)
	log.Info("started", "slot", slot, "attempt", this.Attempt)
	err := h.runner.Run(ctx, command.Command{
		Shell: job.Shell, Text: job.Command, Input: job.Input, Dir: job.Home,
		Env: slices.Concat(h.env, job.Variables, []string{
			"SHELL=" + job.Shell, "TIMER_SLOT=" + slot, fmt.Sprint("TIMER_ATTEMPT=", this.Attempt), fmt.Sprint("TIMER_TOKEN=", this.Token),
		}),
		Output: func(line string) { log.Info("output", "text", line) },
		Lapse:  func() (time.Time, bool) { return record.Lapse(this.Token) },
	})
	if err == nil {
		log.Info("succeeded", "slot", slot, "took", time.Since(began).Round(time.Millisecond))
	}
	return err
}
