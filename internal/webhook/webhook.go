// Package webhook sends one HTTP request to an address that a client chose,
// safely: it guards the address, bounds the time and the reply, and signs the
// body as Standard Webhooks describes. Retrying is its caller's job.
package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	// A reply is read only so that its connection can be used again.
	maxReplyBytes = 64 << 10
	maxReplyTime  = time.Second

	maxRetryAfter = 24 * time.Hour
)

// Config is a Client's settings.
type Config struct {
	Guard            *Guard
	Secret           string // any number, with commas or spaces between them
	TLS              *tls.Config
	Timeout          time.Duration
	PerHost, Overall int // how many idle connections to keep
}

// A Client sends webhooks. It uses no proxy, since the guard would then see the
// proxy's address and not the target's, and it follows no redirect.
type Client struct {
	guard   *Guard
	pools   pools
	keys    [][]byte
	timeout time.Duration
}

// NewClient returns a Client.
func NewClient(config Config) (*Client, error) {
	keys, err := parseSecrets(config.Secret)
	if err != nil {
		return nil, err
	}
	c := &Client{guard: config.Guard, keys: keys, timeout: config.Timeout}
	c.pools.users = map[hostPool]poolUser{}
	for i := range c.pools.transports {
		c.pools.transports[i] = newTransport(config)
	}
	return c, nil
}

func newTransport(config Config) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			return config.Guard.dial(ctx, net.Dialer{Timeout: config.Timeout}, network, address)
		},
		Proxy:             countSend,
		ForceAttemptHTTP2: true,
		// A request that times out leaves its connection open, so a silent one has to be found out.
		HTTP2: &http.HTTP2Config{
			SendPingTimeout:  min(config.Timeout/2, 5*time.Second),
			PingTimeout:      min(config.Timeout/2, 10*time.Second),
			WriteByteTimeout: config.Timeout,
		},
		TLSClientConfig:        config.TLS.Clone(),
		TLSHandshakeTimeout:    config.Timeout,
		MaxIdleConns:           config.Overall,
		MaxIdleConnsPerHost:    config.PerHost,
		IdleConnTimeout:        30 * time.Second,
		MaxResponseHeaderBytes: maxReplyBytes,
		DisableCompression:     true,
	}
}

// sendsKey is the key of a context's *int, which counts the sends of its request.
type sendsKey struct{}

// countSend chooses no proxy, and refuses a third send. It is the one hook that a transport
// calls before each, and a request that makes its endpoint hang up would otherwise go to
// every kept connection.
func countSend(r *http.Request) (noProxy *url.URL, err error) {
	sends, _ := r.Context().Value(sendsKey{}).(*int)
	*sends++
	if *sends > 2 {
		err = errors.New("the connection was closed without an answer")
	}
	return nil, err
}

// Close closes the idle connections.
func (c *Client) Close() {
	for _, pool := range &c.pools.transports {
		pool.CloseIdleConnections()
	}
}

// CheckUnresolved refuses a target if it can tell, without looking up its name, that Send would.
func (c *Client) CheckUnresolved(t Target) error {
	return c.guard.CheckUnresolved(t.url.Hostname(), t.port)
}

// A Message is one webhook.
type Message struct {
	ID     string // the same in every attempt
	Method string
	Body   string // JSON; empty for GET
	Trace  Trace

	Schedule string    // if it is a run of one
	Slot     time.Time // of that run

	Endpoint string // the same for messages that may hold each other up
}

// A StatusError is a reply that is not 2xx.
type StatusError struct {
	Status     int
	RetryAfter time.Duration // from a second to a day, or 0 if the reply names no wait
}

// Pause returns how long the endpoint wants no request at all, or 0.
func (e *StatusError) Pause() time.Duration {
	if e.Status == http.StatusTooManyRequests || e.Status == http.StatusServiceUnavailable {
		return e.RetryAfter
	}
	return 0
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
	pool, done := c.pools.choose(to, m.Endpoint)
	defer done()
	reply, err := pool.RoundTrip(c.request(limited, to, m))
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
	}}).WithContext(context.WithValue(ctx, sendsKey{}, new(int)))
	m.Trace.addTo(r.Header)
	if m.Schedule != "" {
		r.Header["Timer-Schedule"] = []string{url.PathEscape(m.Schedule)}
		r.Header["Timer-Slot"] = []string{m.Slot.UTC().Format(time.RFC3339Nano)}
	}
	if c.keys != nil {
		r.Header["Webhook-Signature"] = []string{c.sign([]byte(m.ID + "." + now + "." + m.Body))}
	}
	if user := to.url.User; user != nil {
		password, _ := user.Password()
		r.SetBasicAuth(user.Username(), password)
	}
	if m.Body != "" {
		r.Header["Content-Type"] = values[3:]
		r.ContentLength = int64(len(m.Body))
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(m.Body)), nil }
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
		seconds = at.Sub(now).Seconds()
		err = nil
	}
	if err != nil || math.IsNaN(seconds) {
		return 0
	}
	return time.Duration(min(max(seconds, 1), maxRetryAfter.Seconds()) * float64(time.Second))
}
