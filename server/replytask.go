package server

import (
	"context"
	"net/http"

	"github.com/timer/timer/internal/queue"
)

// replyWithTask answers with what encode makes of a task, or returns queue.ErrNotFound. It
// has memory for the payload and the reply before it reads the one.
func (s *Server) replyWithTask(ctx context.Context, w http.ResponseWriter, q *queue.Queue, id string, encode func(queue.Task) ([]byte, error)) error {
	size, err := s.sizer.PayloadSize(ctx, q, id)
	if err != nil {
		return err
	}
	budget := &s.memory.replies
	held := copies * size
	if !budget.take(ctx, held, roomPatience) {
		return noMemory()
	}
	defer func() { budget.giveBack(held) }()

	task, err := q.Get(ctx, id)
	if err != nil {
		return err
	}
	// A larger task may have been put in its place meanwhile.
	if needed := copies * int64(len(task.Payload)); needed > held {
		if !budget.tryTake(needed-held, needed) {
			return noMemory()
		}
		held = needed
	}
	body, err := encode(task)
	if err != nil {
		return err
	}
	setWriteTimeout(w, clientTimeout)
	return reply(w, body)
}
