package metrics

import (
	"strings"
	"sync"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/display"
)

// otherLabel is the label of the names that came too late for one of their own.
const otherLabel = "(other)"

// A subject is what a series is about.
type subject struct {
	kind timer.Kind
	name string
}

// labels gives names their label values. A name keeps the one it first got, so
// that no series comes and goes.
type labels struct {
	limit int // for each kind

	mu     sync.RWMutex
	values map[subject]string
	counts map[timer.Kind]int
}

func newLabels(limit int) *labels {
	return &labels{limit: limit, values: map[subject]string{}, counts: map[timer.Kind]int{}}
}

// valueOf returns the label of a name. A rate limit has none.
func (l *labels) valueOf(kind timer.Kind, name string) string {
	if kind == timer.KindRateLimit || name == "" {
		return ""
	}
	key := subject{kind, name[:min(len(name), backend.MaxName)]}
	l.mu.RLock()
	value, ok := l.find(key)
	l.mu.RUnlock()
	if ok {
		return value
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	value, ok = l.find(key)
	if !ok {
		key.name = strings.Clone(key.name) // it may be part of something large
		value = display.Text(key.name)
		l.values[key] = value
		l.counts[kind]++
	}
	return value
}

// find reports false for a name that is new, if there is room for it.
func (l *labels) find(key subject) (value string, ok bool) {
	if value, ok := l.values[key]; ok {
		return value, true
	}
	return otherLabel, l.counts[key.kind] >= l.limit
}
