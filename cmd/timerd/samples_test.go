package main

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/internal/testrig"
)

func TestTheDemoFillsTheDashboardBehindTheToken(t *testing.T) {
	t.Parallel()
	addr, _ := startServer(t, "demo", "--token", "secret")
	status, page := httpCall(http.MethodGet, "http://"+addr+"/ui", "")
	assert.Equal(t, http.StatusUnauthorized, status)
	assert.Contains(t, page, "Sign in")

	call := func(method, path, body string) string {
		_, text := httpCall(method, "http://"+addr+path, body, "Authorization", "Bearer secret")
		return text
	}
	for query, name := range map[string]string{
		"show=failing": "sync-exchange-rates",
		"show=late":    "roll-up-page-views",
		"show=paused":  "reindex-search",
		"show=running": "consume-order-stream",
		"q=export":     "No space left on device",
		"q=thumbnails": "extra runs waiting",
		"view=job&kind=timer&name=sync-exchange-rates":                  `data-label="Attempt">2<`,
		"view=queue&kind=tasks&name=partner-webhooks&show=lanes&q=mega": "limit of 2 at once",
		"view=queue&kind=tasks&name=partner-webhooks&show=lanes&q=over": "is snoozed",
		"view=queue&kind=tasks&name=partner-webhooks&show=done":         "Expires",
		"view=queue&kind=tasks&name=customer-reports&show=schedules":    "1 schedule failing",
		"view=queues&show=dead":                                         "emails",
		"view=queues&show=late":                                         "invoices",
		"view=queues&show=paused":                                       "review-requests",
	} {
		testrig.Until(t, query, func() bool { return strings.Contains(call(http.MethodGet, "/ui/?"+query, ""), name) })
	}

	require.Contains(t, call(http.MethodPost, "/task/c", `{"key":1,"delay":"1000h","handler":"http://ada:hunter2@127.0.0.1:1/"}`), "OK")
	for _, query := range []string{"view=queue&q=c/1", "view=queue", "view=task&id=c/1"} {
		page := call(http.MethodGet, "/ui/?kind=http&name=deliveries&"+query, "")
		assert.Contains(t, page, "127.0.0.1:1/", query)
		assert.NotContains(t, page, "hunter2", "a handler's password stays off the page")
	}
}

func TestTheSamplesHaveAPastAndTheClockRunsAgain(t *testing.T) {
	t.Parallel()
	server := memredis.New()
	defer server.Close()
	require.NoError(t, makeSamplePast(t.Context(), server))
	client := redis.NewClient(server.Options())
	defer client.Close()
	store, err := timer.NewStore(client)
	require.NoError(t, err)

	before := time.Now().Truncate(time.Microsecond)
	assert.False(t, client.Time(t.Context()).Val().Before(before))
	for _, j := range sampleJobs() {
		runs, err := store.Job(j.kind, j.name).Runs(t.Context())
		require.NoError(t, err)
		require.Greater(t, len(runs), 10, j.name)
		assert.True(t, runs[0].Started.Add(runs[0].Duration).Before(before.Add(time.Second)), j.name)
		assert.Greater(t, runs[1].Duration, j.takes/5, j.name)
	}
}
