package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/timer/timer/internal/worker"
)

// Config is a Server's settings. Its zero value is safe, and a field that is
// zero has its default.
type Config struct {
	// Token is what every route but /health needs as a bearer token. Without
	// one, the server answers only its own machine, so set one behind a proxy.
	Token string

	// Secret, "whsec_" and then base64, signs deliveries as Standard Webhooks
	// describes. Several, with commas or spaces between them, each sign, so that
	// receivers can change from one to the next.
	Secret string

	// AllowHosts, if not empty, lists the only places that deliveries may go:
	// "host", "*.domain" or an address, each with an optional port, or a CIDR
	// range. Link-local and cloud metadata addresses and the store's Redis are
	// refused whatever it says.
	AllowHosts []string

	// RedisAddrs names, as host:port, more nodes of the store's Redis, such as
	// proxies in front of it. The server finds the others by itself.
	RedisAddrs []string

	// TLS is for deliveries, to trust a private authority or show a certificate.
	TLS *tls.Config

	// MaxAttempts is how often a delivery is tried, or a polled job is offered
	// under a lease, before it is kept as dead. The default is 25, which for a
	// delivery takes about half a day.
	MaxAttempts int

	// KeepDead is how long those are kept. By default it is until an operator
	// retries or cancels them.
	KeepDead time.Duration

	// Timeout is how long an attempt may take. The default is 30 seconds.
	Timeout time.Duration

	// Concurrency is how many deliveries this server makes at once, 1,024 by
	// default. PerHost of them, 64 by default, may go to one host and port, and
	// half of those to one endpoint. The rest wait in Redis. Servers that share
	// a store should have the same PerHost, since it sets a limit of their queue.
	Concurrency, PerHost int

	// Memory is how many bytes of bodies, deliveries and replies this server holds
	// at once: at least 64 MiB, and by default 256 MiB. Past it, deliveries and
	// polled jobs wait in Redis, and a request gets 503. Garbage comes on top,
	// unless the program sets a limit with [runtime/debug.SetMemoryLimit].
	Memory int64

	// MaxPolls is how many polls may be open at once. The default is 10,000.
	MaxPolls int

	// Grace is how long deliveries may go on once the context of Run has ended.
	// The default is 10 seconds.
	Grace time.Duration
}

// complete returns c with its defaults.
func (c Config) complete() (Config, error) {
	for name, negative := range map[string]bool{
		"MaxAttempts": c.MaxAttempts < 0, "Timeout": c.Timeout < 0, "Concurrency": c.Concurrency < 0,
		"PerHost": c.PerHost < 0, "MaxPolls": c.MaxPolls < 0, "Grace": c.Grace < 0, "KeepDead": c.KeepDead < 0,
	} {
		if negative {
			return c, fmt.Errorf("%s must not be negative", name)
		}
	}
	c.Memory = cmp.Or(c.Memory, defaultMemory)
	if c.Memory < MinMemory {
		return c, fmt.Errorf("the Memory is %d bytes; it must be at least 64 MiB", c.Memory)
	}
	c.Token = strings.TrimSpace(c.Token)
	if strings.ContainsFunc(c.Token, unicode.IsControl) {
		return c, errors.New("the Token has a control character, which no header can carry")
	}
	defaults := worker.Defaults()
	c.MaxAttempts = cmp.Or(c.MaxAttempts, defaults.MaxAttempts)
	c.Grace = cmp.Or(c.Grace, defaults.Grace)
	c.Timeout = cmp.Or(c.Timeout, 30*time.Second)
	c.Concurrency = cmp.Or(c.Concurrency, 1024)
	c.PerHost = cmp.Or(c.PerHost, max(min(64, c.Concurrency/2), 1))
	c.MaxPolls = cmp.Or(c.MaxPolls, 10_000)
	return c, nil
}
