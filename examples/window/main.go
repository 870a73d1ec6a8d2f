// Command window polls a local mock API for its events, a window at a time. The
// API fails now and then and the poller is restarted with another width, yet
// every event is fetched exactly once.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"time"

	"github.com/timer/timer/timertest"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	// In production, each process calls timer.NewStore with its Redis client.
	server := timertest.NewServer()
	defer server.Close()
	began := time.Now().Truncate(time.Second)
	api := httptest.NewServer(flakyAPI(began))
	defer api.Close()

	var events []int
	fetch := func(ctx context.Context, start, end time.Time) error {
		window := fmt.Sprintf("[%.1fs, %.1fs)", start.Sub(began).Seconds(), end.Sub(began).Seconds())
		got, err := getEvents(ctx, api.URL, start, end)
		if err != nil {
			return fmt.Errorf("%s: %w", window, err)
		}
		events = append(events, got...)
		fmt.Fprintln(out, " ", window, "events", got)
		return nil
	}

	// Each life of the poller has a new store, and remembers nothing itself.
	live := func(width time.Duration, windows int) {
		fmt.Fprintln(out, "the poller starts, with windows of", width)
		feed := server.Store().SlidingWindow("events").From(began)
		for windows > 0 && ctx.Err() == nil {
			n, err := feed.MaxWindows(windows).Advance(ctx, width, fetch)
			if err != nil {
				fmt.Fprintln(out, "  will try again:", err)
			}
			windows -= n
			time.Sleep(50 * time.Millisecond)
		}
	}
	live(200*time.Millisecond, 4)
	fmt.Fprintln(out, "the poller is down for a second")
	time.Sleep(time.Second)
	live(500*time.Millisecond, 5)

	if want := eventsBetween(began, began, began.Add(3*time.Second)); !slices.Equal(events, want) {
		return fmt.Errorf("fetched the events %v, not %v", events, want)
	}
	fmt.Fprintln(out, "all", len(events), "events were fetched exactly once")
	return nil
}

func getEvents(ctx context.Context, api string, start, end time.Time) ([]int, error) {
	url := fmt.Sprintf("%s/events?from=%d&to=%d", api, start.UnixMilli(), end.UnixMilli())
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the API answered %s", response.Status)
	}
	var events []int
	err = json.NewDecoder(response.Body).Decode(&events)
	return events, err
}
