package timer_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/timertest"
)

func ExampleStore_Ping() {
	server := timertest.NewServer()
	defer server.Close()
	store := server.Store()

	ready := func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		return store.Ping(ctx) == nil
	}
	fmt.Println(ready())
	server.Disconnect(store)
	fmt.Println(ready())
	// Output:
	// true
	// false
}

func ExampleWaitForReplicas() {
	server := timertest.NewServer() // which has no replica
	defer server.Close()

	store := server.Store(timer.WaitForReplicas(1))
	fmt.Println(store.SlidingWindow("export").MoveTo(context.Background(), time.Now()))
	// Output:
	// timer: window "export": the write may have taken effect, but too few replicas have confirmed it: 0 of 1 answered within 1s
}

func ExamplePanicError() {
	t, _ := timer.New(context.Background(), 0, func(context.Context) error { panic("out of coffee") },
		timer.OnError(func(err error) {
			if failure, ok := errors.AsType[*timer.PanicError](err); ok {
				fmt.Println("panicked:", failure.Value)
			}
		}))
	<-t.Done()

	_, err := timer.Every(context.Background(), 0, func(context.Context) error { return nil })
	fmt.Println(errors.Is(err, timer.ErrInvalid))
	// Output:
	// panicked: out of coffee
	// true
}
