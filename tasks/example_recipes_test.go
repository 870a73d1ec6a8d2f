package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"strconv"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/tasks"
	"github.com/timer/timer/timertest"
)

// Each customer picks when their report is sent.
func Example_customerSchedules() {
	server := timertest.NewServer()
	defer server.Close()
	reports, _ := tasks.New[string](server.Store(), "reports")

	save := func(ctx context.Context, customer, email, cron, zone string) (status int) {
		err := reports.Put(ctx, tasks.Spec[string]{
			ID:      customer,
			Payload: email,
			Repeat:  tasks.Repeat{Cron: cron, Zone: zone, Jitter: time.Minute},
		})
		switch {
		case errors.Is(err, timer.ErrInvalid): // its text names the field, and the old schedule stands
			return http.StatusBadRequest
		case err != nil:
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	}

	fmt.Println(save(context.Background(), "customer-17", "ada@example.com", "30 8 * * MON", "Asia/Tokyo"))
	fmt.Println(save(context.Background(), "customer-17", "ada@example.com", "30 8 * * MON", "Tokyo"))
	// Output:
	// 200
	// 400
}

// A partner takes 100 calls a minute, 5 at once, and sometimes answers 429 all the same.
func Example_partnerLimit() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	calls, _ := tasks.New[string](server.Store(), "partner-calls")
	_ = calls.Put(ctx, tasks.Spec[string]{ID: "sync-17", Lane: "acme"})
	answers := []int{http.StatusTooManyRequests, http.StatusOK}
	callPartner := func(ctx context.Context, task tasks.Task[string]) (status int, retryAfter string, err error) {
		status, answers = answers[0], answers[1:]
		fmt.Println("attempt", task.Attempt, "gets", status)
		if len(answers) == 0 {
			stop()
		}
		return status, strconv.Itoa(len(answers)), ctx.Err()
	}

	if err := calls.SetLimits(ctx, tasks.Limit{Running: 5, Starts: 100, Per: 61 * time.Second}, tasks.Limit{}); err != nil {
		log.Fatal(err)
	}
	err := calls.Work(ctx, func(ctx context.Context, task tasks.Task[string]) error {
		status, retryAfter, err := callPartner(ctx, task)
		if status == http.StatusTooManyRequests {
			seconds, _ := strconv.Atoi(retryAfter) // a snooze lasts at least a second
			return tasks.SnoozeQueue(time.Duration(seconds) * time.Second)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// attempt 1 gets 429
	// attempt 1 gets 200
}

// However many processes see a document change, it is indexed once.
func Example_debounce() {
	server := timertest.NewServer()
	defer server.Close()
	ctx := context.Background()
	reindex, _ := tasks.New[int](server.Store(), "reindex")

	changed := func(document string, version int) error {
		return reindex.Put(ctx, tasks.Spec[int]{ID: document, Payload: version, After: 5 * time.Second, MaxWait: time.Minute})
	}

	_ = errors.Join(changed("handbook", 1), changed("handbook", 2), changed("handbook", 3))
	task, err := reindex.Get(ctx, "handbook")
	fmt.Println("version", task.Payload, err)
	// Output: version 3 <nil>
}
