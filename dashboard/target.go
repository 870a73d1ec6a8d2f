package dashboard

import (
	"context"
	"errors"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/queue"
)

// A target is where the HTTP server would send a task now. It is zero for any other.
type target delivery.Target

// LacksHandler reports whether the task cannot be sent until its category has one.
func (t target) LacksHandler() bool { return t.Category != "" && t.URL == "" }

func isDeliveries(at address) bool {
	return queue.Ref{Space: queue.Space(at.Kind), Name: at.Name} == delivery.Queue()
}

// listedBytes is how much of each payload a list needs.
func listedBytes(q *queue.Queue) int {
	if q.Ref == delivery.Queue() {
		return delivery.MaxHead
	}
	return previewBytes
}

func (d *dashboard) targetOfTask(ctx context.Context, v taskView) (target, error) {
	if !isDeliveries(v.At) {
		return target{}, nil
	}
	found, err := delivery.TargetOf(ctx, d.inside(), v.Task)
	if errors.Is(err, backend.ErrDamaged) {
		return target{}, nil // its attempt will say so
	}
	return target(found), err
}

// targetOfLane knows that of a category's lane. Another lane's tasks each have their own.
func (d *dashboard) targetOfLane(ctx context.Context, at address) (target, error) {
	category, ok := delivery.CategoryOf(at.Lane)
	if !ok || !isDeliveries(at) {
		return target{}, nil
	}
	url, err := delivery.HandlerOf(ctx, d.inside(), category)
	return target{URL: url, Category: category}, err
}
