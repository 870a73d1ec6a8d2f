package timertest_test

import (
	"context"
	"fmt"
	"time"

	"github.com/timer/timer/timertest"
)

func ExampleServer() {
	server := timertest.NewServer()
	defer server.Close()
	a, b := server.Store(), server.Store() // two replicas of a service

	ok, _, err := a.RateLimit("alert").Allow(context.Background(), time.Hour)
	fmt.Println("a:", ok, err)
	ok, _, err = b.RateLimit("alert").Allow(context.Background(), time.Hour)
	fmt.Println("b:", ok, err)
	// Output:
	// a: true <nil>
	// b: false <nil>
}
