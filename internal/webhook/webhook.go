// Package webhook sends one HTTP request to an address that a client chose,
// safely: it guards the address, bounds the time and the reply, and signs the
// body as Standard Webhooks describes. Retrying is its caller's job.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// A reply is read only so that its connection can be used again.
	maxReplyBytes = 64 << 10
	maxReplyTime  = time.Second

	maxRetryAfter = 24 * time.Hour
	minSecret     = 16
)

// Config is a Client's settings.
type Config struct {
	Guard   *Guard
	Secret  string // empty is none
	TLS     *tls.Config
	Timeout time.Duration
	Overall int // how many idle connections to keep
}

// A Client sends webhooks. It uses no proxy, since the guard would then see the
// proxy's address and not the target's, and it follows no redirect.
type Client struct {
	conns
	key []byte
}

// NewClient returns a Client.
func NewClient(config Config) (*Client, error) {
	key, err := parseSecret(config.Secret)
	if err != nil {
		return nil, err
	}
	return &Client{conns{Config: config, idle: map[origin][]*conn{}}, key}, nil
}

func parseSecret(secret string) ([]byte, error) {
	if secret == "" {
		return nil, nil
	}
	encoded := strings.TrimRight(strings.TrimPrefix(strings.TrimSpace(secret), "whsec_"), "=")
	key, err := base64.RawStdEncoding.DecodeString(encoded)
	if err != nil || len(key) < minSecret {
		return nil, fmt.Errorf(`the signing secret must be "whsec_" and %d or more bytes in base64; make one with: echo "whsec_$(openssl rand -base64 32)"`, minSecret)
	}
	return key, nil
}

// Foresee refuses a target that is plain to be refused, without a look-up.
func (c *Client) Foresee(t Target) error { return c.Guard.Foresee(t.url.Hostname(), t.port) }

// A Message is one webhook.
type Message struct {
	ID     string // the same in every attempt
	Method string
	Body   []byte // JSON; nil for GET
}

// A StatusError is a reply that is not 2xx.
type StatusError struct {
	Status     int
	RetryAfter time.Duration // 0 if the reply names no wait
}

func (e *StatusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("answered %d %s", e.Status, http.StatusText(e.Status)))
	if e.Status/100 == 3 {
		text += "; redirects are not followed"
	}
	return text
}

// Send makes one attempt. Its error names the host and no more of the URL.
func (c *Client) Send(ctx context.Context, to Target, m Message) error {
	if err := c.exchange(ctx, to, m); err != nil {
		return fmt.Errorf("%s %s: %w", m.Method, to.Host(), err)
	}
	return nil
}

func (c *Client) exchange(ctx context.Context, to Target, m Message) error {
	deadline := time.Now().Add(c.Timeout)
	reply, err := c.roundTrip(ctx, to, m, deadline) //nolint:bodyclose // it has been read
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case err != nil && time.Until(deadline) <= 0:
		return fmt.Errorf("no answer within %v", c.Timeout)
	case err != nil:
		return err
	case reply.StatusCode/100 != 2:
		return &StatusError{reply.StatusCode, retryAfter(reply.Header, time.Now())}
	}
	return nil
}

// roundTrip tries a new connection if a kept one turns out to have been closed,
// in silence or with a 408, while it was idle.
func (c *Client) roundTrip(ctx context.Context, to Target, m Message, deadline time.Time) (*http.Response, error) {
	use := func(link *conn) (*http.Response, error) {
		reply, reusable, err := link.exchange(ctx, c.request(to, m), deadline)
		if !reusable || !c.keep(to.origin(), link) {
			_ = link.Close()
		}
		return reply, err
	}
	if kept := c.take(to.origin()); kept != nil {
		reply, err := use(kept)
		if stale := errors.Is(err, errStale) || err == nil && reply.Close && reply.StatusCode == http.StatusRequestTimeout; !stale {
			return reply, err
		}
	}
	fresh, err := c.dial(ctx, to, deadline)
	if err != nil {
		return nil, err
	}
	return use(fresh)
}

func (c *Client) request(to Target, m Message) *http.Request {
	now := strconv.FormatInt(time.Now().Unix(), 10)
	values := []string{"timerd", m.ID, now, "application/json"} // in one allocation
	r := &http.Request{Method: m.Method, URL: to.url, Header: http.Header{
		"User-Agent":        values[0:1:1],
		"Webhook-Id":        values[1:2:2],
		"Webhook-Timestamp": values[2:3:3],
	}}
	if c.key != nil {
		mac := hmac.New(sha256.New, c.key)
		mac.Write([]byte(m.ID + "." + now + "."))
		mac.Write(m.Body)
		r.Header["Webhook-Signature"] = []string{"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))}
	}
	if user := to.url.User; user != nil {
		password, _ := user.Password()
		r.SetBasicAuth(user.Username(), password)
	}
	if m.Body != nil {
		r.Header["Content-Type"] = values[3:]
		r.ContentLength = int64(len(m.Body))
		r.Body = io.NopCloser(bytes.NewReader(m.Body))
	}
	return r
}

// retryAfter reads the header of that name. A date counts from the reply's own
// Date, if it has one, since the clocks may differ.
func retryAfter(h http.Header, now time.Time) time.Duration {
	text := h.Get("Retry-After")
	seconds, err := strconv.ParseFloat(text, 64)
	if at, dateErr := http.ParseTime(text); dateErr == nil {
		if date, err := http.ParseTime(h.Get("Date")); err == nil {
			now = date
		}
		seconds, err = at.Sub(now).Seconds(), nil
	}
	if err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	return 0
}
