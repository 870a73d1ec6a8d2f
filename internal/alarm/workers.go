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
			w.startWorker()
		}
		w.mu.Unlock()
	}()
	for a := w.nextToRing(); a != nil; a = w.nextToRing() {
		counted = 0
		if a.location == ready {
			counted = 1
		}
		w.ringing += counted
		w.remove(a)
		w.startWorker()
		w.mu.Unlock()

		inRing = true
		w.ring(a.owner, w.clock.Now())
		inRing = false

		w.mu.Lock()
		w.ringing -= counted
	}
}

// nextToRing returns the alarm that a free worker should ring, or nil.
func (w *wheel[T]) nextToRing() *Alarm[T] {
	if a := w.queues[urgent].head; a != nil || w.ringing >= w.limit {
		return a
	}
	return w.queues[ready].head
}

// startWorker starts a worker, if there is work and none is on its way.
func (w *wheel[T]) startWorker() {
	if w.workerStarting || w.nextToRing() == nil {
		return
	}
	w.workerStarting = true
	go func() {
		w.mu.Lock()
		w.workerStarting = false
		w.work()
	}()
}
