package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

func TestMetricsNeedTheTokenAndOutliveRedis(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	endpoint := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(endpoint.Close)
	addr, _ := startServer(t, "serve", "--redis", redis.Addr(), "--token", "sesame")
	token, page := []string{"Authorization", "Bearer sesame"}, "http://"+addr+"/metrics"

	status, text := httpCall(http.MethodGet, page, "")
	assert.Equal(t, http.StatusUnauthorized, status)
	assert.NotContains(t, text, "timer_")

	status, text = httpCall(http.MethodPost, "http://"+addr+"/api/enqueue", `{"delay":0,"webhook":"`+endpoint.URL+`","data":1}`, token...)
	require.Less(t, status, 300, text)
	const delivered = `timer_runs_total{kind="queue",name="deliveries",outcome="ok"} 1`
	testrig.Until(t, "the delivery to show", func() bool {
		_, text := httpCall(http.MethodGet, page, "", token...)
		return strings.Contains(text, delivered) && strings.Contains(text, `timer_queue_depth{name="deliveries",space="http",state="waiting"} 0`)
	})

	redis.Kill()
	status, text = httpCall(http.MethodGet, page, "", token...)
	assert.Equal(t, http.StatusOK, status)
	assert.Contains(t, text, delivered)
	assert.Contains(t, text, `timer_store_up{part="queues"} 0`)
}

func TestTheDemoHasMetrics(t *testing.T) {
	t.Parallel()
	addr, _ := startServer(t, "demo")
	status, text := httpCall(http.MethodGet, "http://"+addr+"/metrics", "")
	assert.Equal(t, http.StatusOK, status)
	assert.Contains(t, text, "timer_store_up")
}
