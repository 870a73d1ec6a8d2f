package alarm

// A queue holds due alarms, first in, first out.
type queue[T any] struct{ head, tail *Alarm[T] }

func (q *queue[T]) push(a *Alarm[T]) {
	if a.prev = q.tail; q.tail == nil {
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
	a.prev, a.next = nil, nil
}

const (
	chunkSize = 32
	maxSpare  = 1024 // chunks that a wheel keeps for reuse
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

// spares passes memory from buckets that shrink to those that grow.
type spares[T any] []*chunk[T]

func (s *spares[T]) get() *chunk[T] {
	if len(*s) == 0 {
		return new(chunk[T])
	}
	return pop((*[]*chunk[T])(s))
}

// put takes an empty chunk.
func (s *spares[T]) put(c *chunk[T]) {
	if len(*s) < maxSpare {
		*s = append(*s, c)
	}
}

func pop[T any](stack *[]*T) *T {
	last := len(*stack) - 1
	top := (*stack)[last]
	(*stack)[last], *stack = nil, (*stack)[:last]
	return top
}

func (b *bucket[T]) cell(i uint32) **Alarm[T] { return &b.chunks[i/chunkSize][i%chunkSize] }

func (b *bucket[T]) add(a *Alarm[T], s *spares[T]) {
	if b.size%chunkSize == 0 {
		b.chunks = append(b.chunks, s.get())
	}
	if b.size == 0 || a.when < b.earliest {
		b.earliest = a.when
	}
	a.index, *b.cell(b.size) = b.size, a
	b.size++
}

func (b *bucket[T]) remove(a *Alarm[T], s *spares[T]) {
	b.size--
	last := b.cell(b.size)
	(*last).index, *b.cell(a.index) = a.index, *last
	if *last = nil; b.size%chunkSize == 0 {
		s.put(pop(&b.chunks))
	}
}

// drainTo empties the bucket, and appends its chunks to chunks.
func (b *bucket[T]) drainTo(chunks []*chunk[T]) []*chunk[T] {
	chunks = append(chunks, b.chunks...)
	clear(b.chunks)
	b.chunks, b.size = b.chunks[:0], 0
	return chunks
}
