package script

import (
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/timer/timer/internal/backend"
)

const (
	// confirmWithin is how long a call waits for replicas.
	confirmWithin = time.Second

	// infoEvery is how often a call asks about the replicas.
	infoEvery = time.Second

	// guessEvery is how often a store that may not ask, or may not wait, tries waiting
	// again. It then waits for guessWithin only, as there may be no replica at all.
	guessEvery  = 10 * time.Minute
	guessWithin = time.Second / 10
)

// A WaitState says whether calls to one master wait for a replica.
type WaitState string

// The states.
const (
	NoReplicas WaitState = "no_replicas"
	Waiting    WaitState = "waiting"
	Stopped    WaitState = "stopped" // no replica keeps up, or Redis refuses to wait
)

// replicas knows, for each master, whether it has a replica that is worth waiting
// for. It learns that from the calls themselves, so it never runs on its own.
type replicas struct {
	backend *backend.Backend

	mu      sync.Mutex
	masters map[backend.Route]*master
}

type master struct {
	state     WaitState // empty until the first INFO
	guessing  bool      // that there is a replica
	logged    WaitState
	infoError string // why the last INFO said nothing, if so
	nextInfo  time.Time
	offset    int64 // of its replication stream, at the last INFO
}

// WaitStates returns the state of each master that has had a confirmed call.
func (s *Sender) WaitStates() []WaitState {
	r := &s.replicas
	r.mu.Lock()
	defer r.mu.Unlock()
	var states []WaitState
	seen := make(map[backend.Route]bool)
	for shard := range backend.Shard(backend.Shards) {
		route := r.backend.Route(r.backend.CallShard(shard))
		if m := r.masters[route]; m != nil && m.state != "" && !seen[route] {
			states = append(states, m.state)
		}
		seen[route] = true
	}
	return states
}

// master is called with the lock held.
func (r *replicas) master(route backend.Route) *master {
	m := r.masters[route]
	if m == nil {
		m = new(master)
		r.masters[route] = m
	}
	return m
}

// plan returns how a call waits for replicas, and whether it asks about them.
func (r *replicas) plan(route backend.Route) (wait waitPlan, askInfo bool) {
	if n := r.backend.Replicas; n != nil {
		return waitPlan{*n, confirmWithin}, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.master(route)
	switch {
	case m.state == Waiting && m.guessing:
		wait = waitPlan{1, guessWithin}
	case m.state == Waiting:
		wait = waitPlan{1, confirmWithin}
	}
	return wait, time.Until(m.nextInfo) <= 0
}

// noteInfo takes the answer to INFO replication, and reports whether calls wait now.
func (r *replicas) noteInfo(route backend.Route, info string) (waiting bool) {
	found := parseReplication(info)
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.master(route)
	m.infoError = ""
	switch {
	case !found.answered:
		m.infoError = info
		m.guessing = m.guessing || m.state == Stopped
		m.state = Waiting
	case found.replicas == 0:
		m.state = NoReplicas
	case m.state != Stopped, found.acknowledged > m.offset:
		// One that fell behind has since received the call that last asked.
		m.state = Waiting
	}
	m.offset, m.nextInfo = found.offset, time.Now().Add(infoEvery)
	return m.state == Waiting
}

func (r *replicas) noteConfirmed(route backend.Route) {
	r.mu.Lock()
	news := r.master(route).become(Waiting)
	r.mu.Unlock()
	if news {
		r.backend.Log().Info("timer: a replica confirms each change of work before it is acknowledged")
	}
}

// stopWaiting notes a wait that failed, and whether INFO went with it.
func (r *replicas) stopWaiting(route backend.Route, hadInfo bool, why string, refused bool) {
	r.mu.Lock()
	m := r.master(route)
	if !hadInfo {
		m.offset = math.MaxInt64 // the replica may have had all that was last seen
	}
	m.nextInfo = time.Now().Add(infoEvery)
	if m.infoError != "" || refused {
		m.nextInfo = time.Now().Add(guessEvery)
	}
	if m.infoError != "" {
		why += ", and INFO does not say whether there are any: " + m.infoError
	}
	news := m.become(Stopped)
	r.mu.Unlock()
	if news {
		r.backend.Log().Warn("timer: no replica confirms changes of work, so a failover can lose them; waiting resumes when one keeps up", "reason", why)
	}
}

// become changes the state, and reports whether the log has yet to hear of it.
func (m *master) become(state WaitState) (news bool) {
	news = m.logged != state
	m.state, m.logged, m.guessing = state, state, false
	return news
}

// A replication is what INFO replication says on a master.
type replication struct {
	answered     bool
	offset       int64
	replicas     int   // that have a copy of the data
	acknowledged int64 // the highest offset among them
}

func parseReplication(info string) (s replication) {
	for line := range strings.FieldsSeq(info) {
		name, value, _ := strings.Cut(line, ":")
		switch {
		case name == "role":
			s.answered = true
		case name == "master_repl_offset":
			s.offset, _ = strconv.ParseInt(value, 10, 64)
		case strings.HasPrefix(name, "slave") && strings.Contains(value, "port="):
			s.addReplica(value)
		}
	}
	return s
}

// addReplica reads "ip=10.0.0.2,port=6379,state=online,offset=42,lag=0".
func (s *replication) addReplica(fields string) {
	online, offset := true, int64(0)
	for field := range strings.SplitSeq(fields, ",") {
		switch name, value, _ := strings.Cut(field, "="); name {
		case "state":
			online = value == "online"
		case "offset":
			offset, _ = strconv.ParseInt(value, 10, 64)
		}
	}
	if online {
		s.replicas++
		s.acknowledged = max(s.acknowledged, offset)
	}
}
