package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/tasks"
)

func TestItTakesAnOrderExpiresItAndShutsDown(t *testing.T) {
	client := redistest.Start(t).Client()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error)
	go func() { ended <- run(ctx, client, listener) }()

	site := "http://" + listener.Addr().String()
	placed, err := http.PostForm(site+"/orders/17", url.Values{"customer": {"Ada"}})
	require.NoError(t, err)
	require.NoError(t, placed.Body.Close())
	page, err := http.Get(site + "/jobs/")
	require.NoError(t, err)
	require.NoError(t, page.Body.Close())
	assert.Equal(t, []int{http.StatusOK, http.StatusOK}, []int{placed.StatusCode, page.StatusCode})

	store, err := timer.NewStore(client)
	require.NoError(t, err)
	expiries, err := tasks.New[Order](store, "order-expiry")
	require.NoError(t, err)
	task, err := expiries.Get(ctx, "17")
	require.NoError(t, err)
	assert.Equal(t, Order{"Ada"}, task.Payload)
	_, err = expiries.Reset(ctx, "17", 0)
	require.NoError(t, err)
	testrig.Until(t, "the order to expire", func() bool {
		_, err := expiries.Get(ctx, "17")
		return errors.Is(err, tasks.ErrNotFound)
	})

	stop()
	assert.NoError(t, <-ended)
}
