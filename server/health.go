package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/timer/timer/internal/backend"
)

const healthTimeout = 2 * time.Second

// health says whether Redis would take a job now.
func (s *Server) health(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
	defer cancel()
	if err := s.store.Ping(ctx); err != nil {
		if r.Context().Err() == nil {
			s.backend.LogOutage(err)
		}
		return refuse(http.StatusServiceUnavailable, "%s", whyNoWrites(err))
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, "OK")
	return nil
}

// whyNoWrites says why Redis takes no write. Anyone may ask, so it quotes nothing of the error.
func whyNoWrites(err error) string {
	if errors.Is(err, backend.ErrFull) {
		return "Redis has reached maxmemory"
	}
	for code, cause := range map[string]string{
		"READONLY": "it is a replica", "MISCONF": "it cannot save to its disk", "NOREPLICAS": "it has too few replicas",
	} {
		if strings.Contains(err.Error(), code) {
			return "Redis takes no writes: " + cause + " (" + code + ")"
		}
	}
	return "Redis is not available"
}
