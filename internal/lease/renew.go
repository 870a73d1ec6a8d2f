package lease

import (
	"context"
	"slices"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/backoff"
	"github.com/timer/timer/internal/script"
)

// maxPerCall bounds the leases of one script call.
const maxPerCall = 256

// After an outage go-redis may take a second to dial again, so these stay short.
var renewalPauses = backoff.Policy{First: 10 * time.Millisecond, Max: time.Second / 5}

// Leases with one callKey can share a script call.
type callKey struct {
	renewer *Renewer
	shard   backend.Shard
}

// renew sends one round trip to each master, and waits for none. It is called
// without the lock.
func (k *Keeper) renew(leases []*Lease) {
	byRoute := make(map[backend.Route]map[callKey][]*Lease)
	for _, l := range leases {
		key := callKey{l.ref.Renewer, k.backend.CallShard(l.ref.Shard)}
		route := k.backend.Route(key.shard)
		if byRoute[route] == nil {
			byRoute[route] = make(map[callKey][]*Lease)
		}
		byRoute[route][key] = append(byRoute[route][key], l)
	}
	for _, byCall := range byRoute {
		k.backend.Go(func() { k.renewTogether(byCall) })
	}
}

// renewTogether is called without the lock.
func (k *Keeper) renewTogether(byCall map[callKey][]*Lease) {
	var calls []*script.Call
	var renewed [][]*Lease
	for key, leases := range byCall {
		for part := range slices.Chunk(leases, maxPerCall) {
			refs := make([]Ref, len(part))
			for i, l := range part {
				refs[i] = l.ref
			}
			call := k.sender.NewCall(key.renewer.Script, key.shard, len(part))
			key.renewer.Encode(&call.Request, refs)
			calls = append(calls, call)
			renewed = append(renewed, part)
		}
	}
	// An answer that takes longer proves nothing.
	ctx, cancel := context.WithTimeout(context.Background(), k.ttl)
	defer cancel()
	k.sender.Try(ctx, calls)

	var cs cancellations
	k.mu.Lock()
	for i, call := range calls {
		for n, l := range renewed[i] {
			cs = k.noteAnswer(l, call, n, cs)
		}
	}
	k.mu.Unlock()
	cs.deliver()
}

// noteAnswer takes what a call says of its nth lease.
func (k *Keeper) noteAnswer(l *Lease, call *script.Call, n int, cs cancellations) cancellations {
	switch answers := call.Reply.Text; {
	case l.index == released:
	case backend.Closed(call.Err):
		return k.lose(l, cs)
	case call.Err != nil || n >= len(answers):
		k.retrySoon(l, call.Made)
	case answers[n] == kept:
		k.extend(l, call.Made)
	case answers[n] == revoked:
		k.remove(l)
		l.endWaitForProof()
		return cs.add(l, l.ref.Renewer.Cancelled)
	default:
		return k.lose(l, cs)
	}
	return cs
}

// extend notes that a renewal that was sent at the given time has succeeded.
func (k *Keeper) extend(l *Lease, sent time.Time) {
	if sent.Before(l.goodSince) {
		return
	}
	l.goodSince = sent
	l.renewAt = sent.Add(k.renewAfter)
	l.failures = 0
	l.endWaitForProof()
}

// retrySoon notes that a renewal has failed, and brings the next one forward.
func (k *Keeper) retrySoon(l *Lease, sent time.Time) {
	if sent.Before(l.goodSince) {
		return
	}
	l.failures++
	if at := time.Now().Add(renewalPauses.Pause(l.failures)); at.Before(l.renewAt) {
		l.renewAt = at
		k.wakeBy(at)
	}
}
