package worker

import (
	"errors"
	"fmt"
	"time"
)

// Settings are a worker's. Start from [Defaults]. Package tasks describes each.
type Settings struct {
	Concurrency, MaxAttempts       int
	Backoff                        func(attempt int) time.Duration
	Grace                          time.Duration
	Timeout, MaxLateness, KeepDead time.Duration // 0 is no limit
	KeepDone                       time.Duration // 0 is not at all
	OnError                        func(error)   // nil is the store's logger

	// NeverAlone says that no task can kill the process, so the last attempt after a
	// lapsed lease need not run alone.
	NeverAlone bool
}

// Defaults returns the default settings.
func Defaults() Settings {
	return Settings{Concurrency: 16, MaxAttempts: 25, Backoff: Backoff, Grace: 10 * time.Second}
}

func (s Settings) check() error {
	switch {
	case s.Concurrency < 1:
		return fmt.Errorf("the Concurrency is %d; it must be at least 1", s.Concurrency)
	case s.MaxAttempts < 1:
		return fmt.Errorf("MaxAttempts is %d; it must be at least 1", s.MaxAttempts)
	case s.Backoff == nil:
		return errors.New("the Backoff function is nil")
	}
	for name, d := range map[string]time.Duration{
		"Grace": s.Grace, "Timeout": s.Timeout, "MaxLateness": s.MaxLateness, "KeepDead": s.KeepDead, "KeepDone": s.KeepDone,
	} {
		if d < 0 {
			return fmt.Errorf("%s is %v; it must not be negative", name, d)
		}
	}
	return nil
}
