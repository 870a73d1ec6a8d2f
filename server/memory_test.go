package server_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/server"
)

// textOfSize returns a JSON string.
func textOfSize(size int) string { return `"` + strings.Repeat("x", size-2) + `"` }

// A stall is a reader that ends once it is closed.
type stall chan struct{}

func (s stall) Read([]byte) (int, error) {
	<-s
	return 0, io.EOF
}

func TestUploadsPastTheBudgetGetAQuick503AndLeaveRoomForSmallOnes(t *testing.T) {
	t.Parallel()
	inBubbleWith(t, server.Config{Memory: server.MinMemory}, func(t *testing.T, b *bubble) {
		body := `{"data":` + textOfSize(1<<20) + `}`
		upload := func(from io.Reader, length int64) answer {
			r, w := localRequest("POST /api/enqueue", from), httptest.NewRecorder()
			r.ContentLength = length
			b.api.ServeHTTP(w, r)
			return answer{w.Code, w.Header(), w.Body.String()}
		}
		var wg sync.WaitGroup
		stalled := make(stall)
		for range 10 { // their share is 24 MiB, each counts twice, and must leave as much
			wg.Go(func() {
				assert.Equal(t, 400, upload(io.MultiReader(stalled, iotest.ErrReader(io.ErrUnexpectedEOF)), int64(len(body))).status)
			})
		}
		time.Sleep(time.Second)

		for _, length := range []int64{int64(len(body)), -1} {
			began, from := time.Now(), strings.NewReader(body)
			got := upload(from, length)
			assert.Equal(t, "503 1", fmt.Sprint(got.status, " ", got.header.Get("Retry-After")))
			assert.Contains(t, got.body, "memory budget")
			assert.Less(t, time.Since(began), time.Second)
			assert.Zero(t, from.Len(), "a client that is still sending would not see the answer")
		}
		assert.Equal(t, 200, upload(strings.NewReader(`{"data":1}`), -1).status)

		time.AfterFunc(100*time.Millisecond, func() { close(stalled) })
		assert.Equal(t, 200, upload(strings.NewReader(body), -1).status, "it waits a moment for room")
		wg.Wait()
		jobs := b.poll(t, "")
		require.Len(t, jobs, 2)
		assert.Len(t, jobs[1].Data, 1<<20)
	})
}

// A stalledWriter is a client that takes nothing, and is gone once it is released.
type stalledWriter struct {
	*httptest.ResponseRecorder
	held    *atomic.Int64
	release stall
}

func (w stalledWriter) Write(p []byte) (int, error) {
	if w.Code != http.StatusOK {
		return len(p), nil
	}
	w.held.Add(int64(len(p)))
	<-w.release
	return 0, io.ErrClosedPipe
}

func TestPollersThatStopReadingHoldNoMoreThanTheBudgetAndLoseNoJob(t *testing.T) {
	t.Parallel()
	inBubbleWith(t, server.Config{Memory: server.MinMemory, MaxAttempts: 1}, func(t *testing.T, b *bubble) {
		const jobs = 20
		for range jobs {
			require.Equal(t, 200, b.status("POST /api/enqueue", `{"data":`+textOfSize(1<<20)+`}`))
		}
		var (
			wg            sync.WaitGroup
			held, refused atomic.Int64
		)
		release := make(stall)
		for range 300 {
			wg.Go(func() {
				w := stalledWriter{httptest.NewRecorder(), &held, release}
				b.api.ServeHTTP(w, localRequest("GET /api/dequeue", nil, "X-Delay-Timeout", "1"))
				if w.Code == http.StatusServiceUnavailable {
					refused.Add(1)
				}
			})
		}
		time.Sleep(2 * time.Second)
		assert.Greater(t, held.Load(), int64(8<<20))
		assert.LessOrEqual(t, held.Load(), int64(server.MinMemory/4))
		assert.Greater(t, refused.Load(), int64(290))
		require.Equal(t, 200, b.status("POST /api/enqueue?queue=other", `{"data":`+textOfSize(500<<10)+`}`))
		assert.Len(t, b.poll(t, "?queue=other"), 1)

		time.AfterFunc(time.Second, func() { close(release) })
		got := 0
		for polled := b.poll(t, ""); polled != nil; polled = b.poll(t, "") {
			got += len(polled)
		}
		assert.Equal(t, jobs, got)
		wg.Wait()
	})
}

func TestLargeDeliveriesPastTheBudgetWaitInRedis(t *testing.T) {
	t.Parallel()
	const jobs = 16
	release := make(chan struct{})
	slow, healthy := listen(t, hang(t, release)), listen(t, nil)
	s := worldAt(t, redistest.Start(t).Addr()).serve(server.Config{Memory: server.MinMemory, MaxAttempts: 1, Timeout: time.Hour})
	for range jobs {
		s.enqueue("", `{"webhook":"`+slow.URL+`","data":`+textOfSize(1<<20)+`}`)
	}
	const fit = 8 // in three quarters of 24 MiB, each twice
	slow.distinct(fit)
	slow.nothing()
	s.enqueue("", `{"webhook":"`+healthy.URL+`","data":`+textOfSize(1<<20)+`}`)
	healthy.next()

	close(release)
	slow.distinct(jobs - fit)
	s.awaitQueue(isEmpty)
}

// A timingOutWriter is a client that takes nothing until its deadline.
type timingOutWriter struct {
	*httptest.ResponseRecorder
	deadline time.Time
}

func (w *timingOutWriter) SetWriteDeadline(at time.Time) error {
	w.deadline = at
	return nil
}

func (w *timingOutWriter) Write([]byte) (int, error) {
	time.Sleep(time.Until(w.deadline) + time.Millisecond)
	return 0, io.ErrClosedPipe
}

func TestAReplyThatTimesOutCostsNoAttempt(t *testing.T) {
	t.Parallel()
	inBubbleWith(t, server.Config{MaxAttempts: 1}, func(t *testing.T, b *bubble) {
		require.Equal(t, 200, b.status("POST /api/enqueue", `{}`))
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				b.api.ServeHTTP(&timingOutWriter{ResponseRecorder: httptest.NewRecorder()}, localRequest("GET /api/dequeue", nil, "X-Delay-Timeout", "60"))
			})
		}
		wg.Wait()
		assert.Len(t, b.poll(t, ""), 1)
	})
}
