package redistest

import (
	"bufio"
	"bytes"
	"net"
	"slices"
	"time"
)

// repliesInFlight is how many delayed replies a link holds before it stops reading from the server.
const repliesInFlight = 1024

// link is one connection through Faults. It relays whole messages, and pairs replies with requests.
type link struct {
	faults         *Faults
	client, server net.Conn
	closed         chan struct{}

	// Guarded by faults.mu.
	scripts  []bool // for each unanswered request, whether it is a script call
	damaged  bool   // a silence has swallowed a message
	stranded bool
}

type reply struct {
	message []byte // nil closes the connection
	due     time.Time
}

func (l *link) closeLocked() {
	if _, open := l.faults.links[l]; open {
		delete(l.faults.links, l)
		close(l.closed)
		_ = l.client.Close()
		_ = l.server.Close()
	}
}

// swallowsLocked reports whether a message vanishes. Once one has, none may follow it.
func (l *link) swallowsLocked(silent bool) bool {
	l.damaged = l.damaged || silent || l.stranded
	return l.damaged
}

func (l *link) relayRequests() {
	f := l.faults
	defer f.locked(l.closeLocked)
	for r := bufio.NewReader(l.client); ; {
		message, err := readMessage(r, nil)
		if err != nil {
			return
		}
		var lost bool
		f.locked(func() {
			lost = l.stranded || f.active.loseRequests
			if lost {
				l.damaged = true
			} else {
				l.scripts = append(l.scripts, isScriptCall(message))
			}
		})
		if !lost {
			_, _ = l.server.Write(message) // relayReplies notices a server that has gone
		}
	}
}

func (l *link) relayReplies() {
	replies := make(chan reply, repliesInFlight)
	defer close(replies)
	l.faults.relays.Go(func() { l.deliver(replies) })
	for r := bufio.NewReader(l.server); ; {
		message, err := readMessage(r, nil)
		if next, arrives := l.judge(message); arrives {
			replies <- next
		}
		if err != nil {
			return
		}
	}
}

// judge applies the faults to a message from the server, or to the end of the connection (nil).
func (l *link) judge(message []byte) (_ reply, arrives bool) {
	f := l.faults
	f.mu.Lock()
	defer f.mu.Unlock()
	if l.swallowsLocked(f.active.loseReplies) {
		return reply{}, false
	}
	if message != nil && message[0] != '>' && len(l.scripts) > 0 {
		ran := l.scripts[0] && !isRefusal(message)
		l.scripts = l.scripts[1:]
		if ran && f.dropsLocked() {
			l.damaged, message = true, nil
		}
	}
	return reply{message, time.Now().Add(f.active.delay)}, true
}

func (l *link) deliver(replies <-chan reply) {
	for r := range replies {
		if wait := time.Until(r.due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-l.closed:
			}
		}
		if r.message == nil {
			l.faults.locked(l.closeLocked)
		} else {
			_, _ = l.client.Write(r.message) // relayRequests notices a client that has gone
		}
	}
}

func isScriptCall(request []byte) bool {
	lines := bytes.SplitN(request, []byte("\r\n"), 4) // count, length, command, arguments
	return len(lines) == 4 && bytes.HasPrefix(bytes.ToUpper(lines[2]), []byte("EVAL"))
}

// isRefusal reports whether a reply says that the script did not run.
func isRefusal(message []byte) bool {
	return slices.ContainsFunc([]string{"-NOSCRIPT", "-MOVED", "-ASK", "-TRYAGAIN", "-LOADING", "-CLUSTERDOWN"},
		func(prefix string) bool { return bytes.HasPrefix(message, []byte(prefix)) })
}
