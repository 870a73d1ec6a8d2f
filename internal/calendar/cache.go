package calendar

import "sync"

// cacheSize is above the number of zones, and of the specs that most programs have.
const cacheSize = 4096

// A cache keeps what is costly to make or to hold twice. When it is full, it starts again.
type cache[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]*V
}

// get returns the value of a key, from build if it has none. An error is not kept.
func (c *cache[K, V]) get(key K, build func() (*V, error)) (*V, error) {
	c.mu.Lock()
	value := c.values[key]
	c.mu.Unlock()
	if value != nil {
		return value, nil
	}
	value, err := build()
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values == nil || len(c.values) >= cacheSize {
		c.values = make(map[K]*V)
	}
	c.values[key] = value
	return value, nil
}
