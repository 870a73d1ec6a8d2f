package alarm

import "slices"

// A queue holds due alarms, first in, first out.
type queue[T any] struct{ head, tail *Alarm[T] }

func (q *queue[T]) push(a *Alarm[T]) {
	a.prev = q.tail
	if q.tail == nil {
		q.head = a
	} else {
		q.tail.next = a
	}
	q.tail = a
}

func (q *queue[T]) remove(a *Alarm[T]) {
	if a.prev == nil {
		q.head = a.next
	} else {
		a.prev.next = a.next
	}
	if a.next == nil {
		q.tail = a.prev
	} else {
		a.next.prev = a.prev
	}
	a.prev = nil
	a.next = nil
}

const (
	chunkSize = 32
	maxPooled = 1024 // chunks that a wheel keeps for reuse
)

type chunk[T any] [chunkSize]*Alarm[T]

// A bucket holds the alarms of one span of time, in no order. It is an array
// and not a linked list because the alarms are seldom in the cache, and from an
// array the processor can fetch many at once.
type bucket[T any] struct {
	chunks   []*chunk[T]
	size     uint32
	earliest Instant // none of its alarms is due sooner
}

// A chunkPool passes memory from buckets that shrink to those that grow.
type chunkPool[T any] struct{ chunks []*chunk[T] }

func (p *chunkPool[T]) get() *chunk[T] {
	if len(p.chunks) == 0 {
		return new(chunk[T])
	}
	return pop(&p.chunks)
}

// put takes an empty chunk.
func (p *chunkPool[T]) put(c *chunk[T]) {
	if len(p.chunks) < maxPooled {
		p.chunks = append(p.chunks, c)
	}
}

func pop[T any](stack *[]*T) *T {
	last := len(*stack) - 1
	top := (*stack)[last]
	*stack = slices.Delete(*stack, last, last+1)
	return top
}

func (b *bucket[T]) cell(i uint32) **Alarm[T] { return &b.chunks[i/chunkSize][i%chunkSize] }

func (b *bucket[T]) add(a *Alarm[T], pool *chunkPool[T]) {
	if b.size%chunkSize == 0 {
		b.chunks = append(b.chunks, pool.get())
	}
	if b.size == 0 || a.when < b.earliest {
		b.earliest = a.when
	}
	a.index = b.size
	*b.cell(b.size) = a
	b.size++
}

// remove fills the alarm's cell with the bucket's last.
func (b *bucket[T]) remove(a *Alarm[T], pool *chunkPool[T]) {
	b.size--
	last := *b.cell(b.size)
	last.index = a.index
	*b.cell(a.index) = last
	*b.cell(b.size) = nil
	if b.size%chunkSize == 0 {
		pool.put(pop(&b.chunks))
	}
}

// drainTo empties the bucket, and appends its chunks to chunks.
func (b *bucket[T]) drainTo(chunks []*chunk[T]) []*chunk[T] {
	chunks = append(chunks, b.chunks...)
	clear(b.chunks)
	b.chunks = b.chunks[:0]
	b.size = 0
	return chunks
}
