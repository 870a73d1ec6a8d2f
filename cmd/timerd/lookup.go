package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// connectTimeout is how long a command waits for Redis's first answer.
const connectTimeout = 5 * time.Second

// A connection is a store that has answered.
type connection struct {
	store  *timer.Store
	prefix string
	now    time.Time // by Redis's clock, as the store's times are
}

// connected calls fn with a connection, and closes it.
func (f *redisFlags) connected(ctx context.Context, fn func(connection) error) error {
	if strings.TrimSpace(f.Redis) == "" {
		return usageErrorf("no Redis is named: pass --redis redis://HOST:6379 or set REDIS_URL")
	}
	store, client, err := f.open()
	if err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })() // nothing else interrupts a read
	first, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	now, err := client.Time(first).Result()
	if err == nil {
		err = fn(connection{store, f.Prefix, now})
	} else if u, bad := parseRedisURL(f.Redis); bad == nil {
		err = fmt.Errorf("cannot use the Redis at %s: %w", u.Host+u.Path, err)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return errors.New("interrupted; a change that was asked for may have been made")
	case redis.HasErrorPrefix(err, "MOVED"):
		return usageErrorf("this Redis is a node of a Cluster; add --redis-cluster")
	case errors.Is(err, timer.ErrNoJob) || errors.Is(err, queue.ErrNotFound): // it has only just gone
		return exitError{err, exitNotFound}
	}
	return err
}

// none says that the store has no job or no queue at all.
func (conn connection) none(noun string) string {
	return fmt.Sprintf("no %ss under the prefix %q; if the application has some, check --redis and --prefix", noun, conn.prefix)
}

// unknown is the error for a name that is none of names, which command lists.
func (conn connection) unknown(noun string, typed text, names []string, command string) error {
	if len(names) == 0 {
		return notFoundf("no %s is called %q: %s finds %s", noun, typed, command, conn.none(noun))
	}
	return notFoundf("no %s is called %q; %ssee %s", noun, typed, suggest(typed, names), command)
}

// chooseKind picks among the kinds under which a name is in use: the one that flag
// gave, or else the only one.
func chooseKind[K ~string](noun, name, flag string, given K, inUse []K) (K, error) {
	choices := make([]string, len(inUse))
	for i, k := range inUse {
		if k == given || given == "" && len(inUse) == 1 {
			return k, nil
		}
		choices[i] = flag + " " + string(k)
	}
	if given != "" {
		return "", notFoundf("no %s is called %q with %s %s; try %s", noun, name, flag, given, strings.Join(choices, " or "))
	}
	return "", usageErrorf("%q is the name of %d %ss; add %s", name, len(inUse), noun, strings.Join(choices, " or "))
}

func notFoundf(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitNotFound}
}

// spellings returns the valid names that typed may stand for, likeliest first.
func spellings(what string, typed text) ([]string, error) {
	name := string(typed)
	names := slices.DeleteFunc(display.Readings(name), func(name string) bool { return backend.CheckName(what, name) != nil })
	if len(names) == 0 {
		return nil, usageErrorf("%w", backend.CheckName(what, name))
	}
	return names, nil
}

// suggest returns "did you mean ...? " with the names that are close to typed,
// or "" if there are none.
func suggest(typed text, names []string) string {
	const most = 3
	want := strings.ToLower(strings.TrimSpace(string(typed)))
	var near []string
	for _, matches := range []func(name, want string) bool{strings.EqualFold, display.OneTypoApart, strings.Contains} {
		for _, name := range names {
			if len(near) < most && matches(strings.ToLower(name), want) && !slices.Contains(near, strconv.Quote(name)) {
				near = append(near, strconv.Quote(name))
			}
		}
	}
	if near == nil {
		return ""
	}
	return "did you mean " + strings.Join(near, " or ") + "? "
}

// parseChoice returns the option that typed names, in any case, with or without a
// plural's s or a hyphen. Nothing typed is the zero T.
func parseChoice[T ~string](flag, typed string, options ...T) (T, error) {
	want := strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(typed))
	if typed == "" {
		return "", nil
	}
	for _, option := range options {
		if want == string(option) || want == string(option)+"s" {
			return option, nil
		}
	}
	return "", usageErrorf("%s %q is not one of %v", flag, typed, options)
}
