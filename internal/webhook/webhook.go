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
	"net"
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
	Guard            *Guard
	Secret           string // empty is none
	TLS              *tls.Config
	Timeout          time.Duration
	PerHost, Overall int // how many idle connections to keep
}

// A Client sends webhooks. It uses no proxy, since the guard would then see the
// proxy's address and not the target's, and it follows no redirect.
type Client struct {
	guard     *Guard
	transport *http.Transport
	key       []byte
	timeout   time.Duration
}

// NewClient returns a Client.
func NewClient(config Config) (*Client, error) {
	key, err := parseSecret(config.Secret)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			return config.Guard.dial(ctx, net.Dialer{Timeout: config.Timeout}, network, address)
		},
		ForceAttemptHTTP2:      true,
		TLSClientConfig:        config.TLS.Clone(),
		TLSHandshakeTimeout:    config.Timeout,
		MaxIdleConns:           config.Overall,
		MaxIdleConnsPerHost:    config.PerHost,
		IdleConnTimeout:        30 * time.Second,
		MaxResponseHeaderBytes: maxReplyBytes,
		DisableCompression:     true,
	}
	return &Client{config.Guard, transport, key, config.Timeout}, nil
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

// Close closes the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Foresee refuses a target that is plain to be refused, without a look-up.
func (c *Client) Foresee(t Target) error { return c.guard.Foresee(t.url.Hostname(), t.port) }

// A Message is one webhook.
type Message struct {
	ID     string // the same in every attempt
	Method string
	Body   []byte // JSON; nil for GET
	Trace  Trace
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
	limited, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	reply, err := c.transport.RoundTrip(c.request(limited, to, m))
	if err != nil {
		if ctx.Err() == nil && errors.Is(limited.Err(), context.DeadlineExceeded) {
			return fmt.Errorf("no answer within %v", c.timeout)
		}
		return err
	}
	if reply.Body != http.NoBody && reply.StatusCode >= http.StatusOK {
		defer time.AfterFunc(maxReplyTime, cancel).Stop()
		_, _ = io.CopyN(io.Discard, reply.Body, maxReplyBytes)
	}
	_ = reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return &StatusError{reply.StatusCode, retryAfter(reply.Header, time.Now())}
	}
	return nil
}

func (c *Client) request(ctx context.Context, to Target, m Message) *http.Request {
	now := strconv.FormatInt(time.Now().Unix(), 10)
	values := []string{"timerd", m.ID, now, "application/json"} // in one allocation
	r := (&http.Request{Method: m.Method, URL: to.url, Header: http.Header{
		"User-Agent":        values[0:1:1],
		"Webhook-Id":        values[1:2:2],
		"Webhook-Timestamp": values[2:3:3],
		"Idempotency-Key":   nil, // not sent: it lets the transport resend if a kept connection has closed
	}}).WithContext(ctx)
	m.Trace.addTo(r.Header)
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
		sends := 0
		r.GetBody = func() (io.ReadCloser, error) {
			// A body that makes its endpoint hang up would go to every kept connection.
			if sends++; sends > 2 {
				return nil, errors.New("the connection was closed without an answer")
			}
			return io.NopCloser(bytes.NewReader(m.Body)), nil
		}
		r.Body, _ = r.GetBody()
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
