package store_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

// never is the lag of a relay that passes nothing on.
const never = -1

// A pair is a master, and a replica that follows it through a relay.
type pair struct {
	master, replica *redistest.Server
	admin           *redis.Client
	lag             atomic.Int64 // of what the relay passes to the replica, which dies with the master
	waitFor         atomic.Int64 // see stretchWaits
}

func startPair(t *testing.T) *pair {
	t.Helper()
	p := startMaster(t)
	p.attachReplica(t)
	return p
}

func startMaster(t *testing.T) *pair {
	t.Helper()
	master := redistest.Start(t, "--repl-diskless-sync", "no")
	p := &pair{master: master, admin: master.Client()}
	p.waitFor.Store(int64(testrig.Patience))
	return p
}

// options is for a client of the master, whose replica has all the time that it needs until it is lost.
func (p *pair) options() *redis.Options {
	options := at(p.master)
	options.Dialer = stretchWaits(func(string) time.Duration { return time.Duration(p.waitFor.Load()) })
	return options
}

// loseReplica freezes or kills the replica.
func (p *pair) loseReplica(how func(*redistest.Server)) {
	p.waitFor.Store(0)
	how(p.replica)
}

func (p *pair) attachReplica(t *testing.T) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			replica, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(replica)
		}
	}()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	p.replica = redistest.Start(t, "--replicaof", "127.0.0.1", port)
	testrig.Until(t, "the replica to catch up", func() bool {
		conn := p.admin.Conn()
		defer conn.Close()
		return conn.Set(t.Context(), "probe", 1, 0).Err() == nil && conn.Wait(t.Context(), 1, 200*milli).Val() == 1
	})
}

func (p *pair) relay(replica net.Conn) {
	defer replica.Close()
	master, err := net.Dial("tcp", p.master.Addr())
	if err != nil {
		return
	}
	defer master.Close()
	go func() { _, _ = io.Copy(master, replica) }()
	for buffer := make([]byte, 1<<20); ; {
		n, err := master.Read(buffer)
		time.Sleep(time.Duration(p.lag.Load()))
		if err != nil {
			return
		}
		if p.lag.Load() != never {
			_, _ = replica.Write(buffer[:n])
		}
	}
}

// crash kills the master, with whatever the replica has not received.
func (p *pair) crash() {
	p.lag.Store(never)
	p.master.Kill()
}

// stretchWaits returns a dialer that changes the time-out of each WAIT to what limit says for its
// server, unless that is 0. A machine that stalls for the store's second has no replica that keeps up.
func stretchWaits(limit func(addr string) time.Duration) redistest.DialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return stretching{conn, func() time.Duration { return limit(addr) }}, nil
	}
}

type stretching struct {
	net.Conn
	limit func() time.Duration
}

var waitCommand = regexp.MustCompile(`(\nwait\r\n\$1\r\n\d\r\n)\$\d+\r\n\d+`)

func (c stretching) Write(p []byte) (int, error) {
	sent := p
	if limit := c.limit(); limit > 0 {
		ms := strconv.FormatInt(limit.Milliseconds(), 10)
		sent = waitCommand.ReplaceAll(p, fmt.Appendf(nil, "${1}$$%d\r\n%s", len(ms), ms))
	}
	_, err := c.Conn.Write(sent)
	return len(p), err
}
