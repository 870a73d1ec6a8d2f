// Timerd serves durable delays over HTTP, runs a crontab on one host of many, and
// inspects and controls the timers and tasks that programs keep in Redis. Run
// "timerd --help" for its commands.
//
// It exits with 0 on success, 1 on failure, 2 when it was called wrongly, 3
// when the job or task that it was asked about does not exist, and 4 when
// "jobs list --check" or "tasks list --check" finds work that needs attention.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	_ "time/tzdata" // zone names must work on a machine with no zone files

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/display"
)

// cli is the command line. A command's Run method may ask for a
// context.Context, which ends on SIGINT or SIGTERM, a *console, and the
// *redisFlags.
type cli struct {
	Serve serveCommand `cmd:"" help:"Serve delayed webhooks and long-polling over HTTP."`
	Demo  demoCommand  `cmd:"" help:"Serve from an embedded, throwaway store, to try things out."`
	Cron  cronCommand  `cmd:"" help:"Run a crontab on any number of hosts, each slot on one of them."`
	Jobs  jobsCommand  `cmd:"" help:"Inspect and control node-wide timers, schedules, windows and leaders."`
	Tasks tasksCommand `cmd:"" help:"Inspect and control queues and their tasks."`
	Next  nextCommand  `cmd:"" help:"Print the coming runs of a cron spec or a time of day."`

	Guard guardCommand `cmd:"" hidden:"" name:"cron-guard"`

	Redis   redisFlags       `embed:""`
	Version kong.VersionFlag `help:"Print the version and exit."`
}

// A console is where a command writes: results to out, the rest to err.
type console struct {
	out, err io.Writer
}

const (
	exitOK = iota
	exitFailure
	exitUsage
	exitNotFound
	exitTrouble
)

// An exitError is an error with an exit code other than exitFailure.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// usageErrorf reports that the command was called wrongly.
func usageErrorf(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUsage}
}

func main() {
	redis.SetLogger(redisLog{})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run runs one command line and returns its exit code.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	answered := false // by --help or --version
	var line cli
	parser := kong.Must(&line,
		kong.Name("timerd"),
		kong.Description("Durable delays over HTTP, a crontab for many hosts, and control of the timers and tasks in a Redis."),
		kong.Writers(stdout, stderr),
		kong.Exit(func(int) { answered = true }),
		kong.Vars{"version": "timerd " + version()},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(&console{stdout, stderr}, &line.Redis),
	)
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	switch {
	case answered:
		return exitOK
	case err != nil:
		err = usageErrorf("%w; see %s --help", err, commandOf(err))
	default:
		err = command.Run()
	}
	if err == nil {
		return exitOK
	}
	_, _ = fmt.Fprintln(stderr, "timerd:", display.Text(hidePasswords(strings.TrimPrefix(err.Error(), "timer: "))))
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	return exitFailure
}

// commandOf returns as much of the command as was understood before err.
func commandOf(err error) string {
	if parse, ok := errors.AsType[*kong.ParseError](err); ok && parse.Context != nil && parse.Context.Selected() != nil {
		return parse.Context.Selected().FullPath()
	}
	return "timerd"
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// redisLog quietens go-redis, whose failures reach us as errors anyway.
type redisLog struct{}

func (redisLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...))
}
