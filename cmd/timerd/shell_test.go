package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

// hostile would clear a terminal, set its title, and reverse what follows.
const hostile = "a\x1b[2J\x1b]0;x\a\r\u009b\u202e\xff<b>"

// A shell types commands at a store that the test also has a hand in.
type shell struct {
	t      *testing.T
	url    string
	client *redis.Client
	store  *timer.Store
}

// eachShell runs test on miniredis and on a real server.
func eachShell(t *testing.T, test func(t *testing.T, sh shell)) {
	t.Helper()
	t.Parallel()
	t.Run("miniredis", func(t *testing.T) {
		redistest.SkipIfServerIsChosen(t)
		server := memredis.New()
		t.Cleanup(server.Close)
		addr, err := server.Listen()
		require.NoError(t, err)
		test(t, newShell(t, addr))
	})
	t.Run("redis", func(t *testing.T) { test(t, newShell(t, redistest.Start(t).Addr())) })
}

func newShell(t *testing.T, addr string) shell {
	t.Helper()
	client := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { _ = client.Close() })
	s, err := timer.NewStore(client, timer.Logger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	t.Cleanup((*store.Store)(s).Backend().Stop)
	return shell{t, "redis://" + addr, client, s}
}

// typed runs a command line, and checks that all it prints is safe to show.
func typed(t *testing.T, code int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	require.Equal(t, code, run(t.Context(), args, &out, &errs), "%q\n%s%s", args, &out, &errs)
	all := strings.ReplaceAll(out.String()+errs.String(), "\n", "")
	require.True(t, utf8.ValidString(all) && !strings.ContainsFunc(all, display.Hidden), "%q printed %q", args, all)
	return out.String(), errs.String()
}

// ok returns the output of a command that succeeds.
func (sh shell) ok(args ...string) string {
	sh.t.Helper()
	out, _ := typed(sh.t, exitOK, append(args, "--redis", sh.url)...)
	return out
}

// fails returns the message of a command that exits with code.
func (sh shell) fails(code int, args ...string) string {
	sh.t.Helper()
	_, message := typed(sh.t, code, append(args, "--redis", sh.url)...)
	return message
}

type object = map[string]any

func jsonOf[T any](sh shell, args ...string) (v T) {
	sh.t.Helper()
	require.NoError(sh.t, json.Unmarshal([]byte(sh.ok(append(args, "--json")...)), &v))
	return v
}

func column(objects []object, key string) (values []any) {
	for _, o := range objects {
		values = append(values, o[key])
	}
	return values
}

// key returns the one key that ends in suffix.
func (sh shell) key(suffix string) string {
	sh.t.Helper()
	keys := sh.client.Keys(sh.t.Context(), "*}:"+suffix).Val()
	require.Len(sh.t, keys, 1)
	return keys[0]
}

func (sh shell) await(condition func() bool) {
	sh.t.Helper()
	testrig.Until(sh.t, "the condition", condition)
}

// window runs one window of a day, ending as many days ago as behind, and
// fails it if there is a message.
func (sh shell) window(name string, behind int, message string) {
	sh.t.Helper()
	const day = 24 * time.Hour
	w := sh.store.SlidingWindow(name).From(time.Now().Truncate(day).Add(-time.Duration(behind+1) * day)).MaxWindows(1)
	_, err := w.Advance(sh.t.Context(), day, func(context.Context, time.Time, time.Time) error {
		if message != "" {
			return errors.New(message)
		}
		return nil
	})
	assert.Equal(sh.t, message != "", err != nil, "%v", err)
}

// schedule starts a yearly schedule, and calls it once.
func (sh shell) schedule(name string) (ran bool) {
	sh.t.Helper()
	yearly, err := timer.Cron("@yearly", nil)
	require.NoError(sh.t, err)
	ran, err = sh.store.Scheduled(name).At(sh.t.Context(), yearly, func(context.Context) error { return nil })
	require.NoError(sh.t, err)
	return ran
}
