package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"
)

// flakyAPI serves the events in [from, to), and fails every fourth request.
func flakyAPI(began time.Time) http.HandlerFunc {
	var requests atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1)%4 == 0 {
			http.Error(w, "try later", http.StatusServiceUnavailable)
			return
		}
		var from, to int64
		if _, err := fmt.Sscanf(r.URL.RawQuery, "from=%d&to=%d", &from, &to); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(eventsBetween(began, time.UnixMilli(from), time.UnixMilli(to)))
	}
}

// eventsBetween numbers the events in [from, to). One has happened every
// 100 ms since began.
func eventsBetween(began, from, to time.Time) []int {
	var events []int
	for n, at := 1, began; at.Before(to); n, at = n+1, at.Add(100*time.Millisecond) {
		if !at.Before(from) {
			events = append(events, n)
		}
	}
	return events
}
