package alarm

// work rings alarms until none is waiting. It is called with the lock held, and
// releases it.
//
// Before each ring it makes sure that a spare worker is on its way for the
// rest. Quick rings thus share a few goroutines, one that blocks holds up no
// other, and no goroutine is left when nothing is due.
func (w *wheel[T]) work() {
	var counted int // this worker's share of w.ringing
	inRing := false
	defer func() {
		if inRing { // which called runtime.Goexit
			w.mu.Lock()
			w.ringing -= counted
			w.recruit()
		}
		w.mu.Unlock()
	}()
	for a := w.waiting(); a != nil; a = w.waiting() {
		if counted = 0; a.spot == ready {
			counted = 1
		}
		w.ringing += counted
		w.remove(a)
		w.recruit()
		w.mu.Unlock()

		inRing = true
		w.ring(a.owner, w.clock.Now())
		inRing = false

		w.mu.Lock()
		w.ringing -= counted
	}
}

// waiting returns the alarm that a free worker should ring, or nil.
func (w *wheel[T]) waiting() *Alarm[T] {
	if a := w.queues[urgent].head; a != nil || w.ringing >= w.limit {
		return a
	}
	return w.queues[ready].head
}

func (w *wheel[T]) recruit() {
	if w.spare || w.waiting() == nil {
		return
	}
	w.spare = true
	go func() {
		w.mu.Lock()
		w.spare = false
		w.work()
	}()
}
