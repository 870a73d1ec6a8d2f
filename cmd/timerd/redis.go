package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
)

// redisFlags says how to reach the store. They may come before or after a command.
type redisFlags struct {
	Redis    string        `group:"Redis" env:"REDIS_URL" placeholder:"URL" help:"redis://[user:password@]host:port[/db], rediss:// for TLS, or unix://path. For Sentinel add ?master_name=NAME. Name more nodes with addr=host:port."`
	Cluster  bool          `group:"Redis" env:"REDIS_CLUSTER" name:"redis-cluster" help:"The URL names a node of a Cluster. Implied by addr= without master_name."`
	CA       string        `group:"Redis" env:"REDIS_CA" name:"redis-ca" placeholder:"FILE" help:"Trust the certificates in this PEM file for rediss://."`
	Cert     string        `group:"Redis" env:"REDIS_CERT" name:"redis-cert" placeholder:"FILE" help:"Client certificate for rediss://, in PEM."`
	Key      string        `group:"Redis" env:"REDIS_KEY" name:"redis-key" placeholder:"FILE" help:"Its private key, if that is in another file."`
	Prefix   string        `group:"Redis" env:"TIMERD_PREFIX" default:"timer" help:"The prefix of the store's keys."`
	LeaseTTL time.Duration `group:"Redis" env:"TIMERD_LEASE_TTL" default:"15s" name:"lease-ttl" help:"How long the work of a crashed process waits for another."`
	Replicas *int          `group:"Redis" env:"TIMERD_WAIT_FOR_REPLICAS" name:"wait-for-replicas" placeholder:"N" help:"Fail a change unless N replicas confirm it within a second; 0 never waits. By default one confirms it, if the master has one that keeps up."`
}

// open returns the store and its client, which the caller closes. It does not
// touch Redis.
func (f *redisFlags) open(opts ...timer.StoreOption) (*timer.Store, redis.UniversalClient, error) {
	if strings.TrimSpace(f.Redis) == "" {
		return nil, nil, usageErrorf(`no Redis is named, and tasks kept in memory would be lost: pass --redis redis://HOST:6379 or set REDIS_URL, or try "timerd demo", which needs none`)
	}
	client, err := f.client()
	if err != nil {
		return nil, nil, usageErrorf("--redis: %w", err)
	}
	// A command has no use for the store's news, only for its warnings.
	warnings := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	settings := []timer.StoreOption{timer.Prefix(f.Prefix), timer.LeaseTTL(f.LeaseTTL), timer.Logger(warnings)}
	if f.Replicas != nil {
		settings = append(settings, timer.WaitForReplicas(*f.Replicas))
	}
	store, err := timer.NewStore(client, append(settings, opts...)...)
	if err != nil {
		_ = client.Close()
		return nil, nil, usageErrorf("%w", err)
	}
	return store, client, nil
}

func (f *redisFlags) client() (redis.UniversalClient, error) {
	u, err := parseRedisURL(f.Redis)
	if err != nil {
		return nil, err
	}
	switch query := u.Query(); {
	case query.Has("master_name") && f.Cluster:
		return nil, errors.New("master_name is for Sentinel, and does not go with --redis-cluster")
	case query.Has("master_name"):
		o, err := redis.ParseFailoverURL(u.String())
		if err != nil {
			return nil, err
		}
		if o.Password == "" {
			o.Username, o.Password = cmp.Or(o.Username, o.SentinelUsername), o.SentinelPassword
		}
		o.ContextTimeoutEnabled = true
		if o.TLSConfig != nil {
			o.TLSConfig.ServerName = "" // each node is verified under its own name
		}
		if err := f.addCertificates(o.TLSConfig); err != nil {
			return nil, err
		}
		return redis.NewFailoverClient(o), nil
	case query.Has("addr") || f.Cluster:
		o, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return nil, err
		}
		o.ContextTimeoutEnabled = true
		if err := f.addCertificates(o.TLSConfig); err != nil {
			return nil, err
		}
		return redis.NewClusterClient(o), nil
	}
	o, err := redis.ParseURL(u.String())
	if err != nil {
		return nil, err
	}
	o.ContextTimeoutEnabled = true
	if err := f.addCertificates(o.TLSConfig); err != nil {
		return nil, err
	}
	return redis.NewClient(o), nil
}

// parseRedisURL also takes a bare host:port. Its errors quote nothing, and it
// refuses a URL in which a password has spilled into a part that later errors
// would quote.
func parseRedisURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "redis://" + text
	}
	u, err := url.Parse(text)
	if err != nil || hasSpilledPassword(u) {
		return nil, errors.New("not a URL like redis://user:password@host:6379/0; percent-encode any of / ? # % and spaces in the password")
	}
	return u, nil
}

func hasSpilledPassword(u *url.URL) bool {
	query, err := url.ParseQuery(u.RawQuery)
	for _, name := range []string{"username", "password", "client_name"} {
		query.Del(name)
	}
	return err != nil || u.Fragment != "" || strings.Contains(query.Encode(), "%40") || u.Scheme != "unix" && strings.Contains(u.Path, "@")
}

// addCertificates adds the certificate flags to config, which is nil without TLS.
func (f *redisFlags) addCertificates(config *tls.Config) error {
	if config == nil && f.CA+f.Cert+f.Key != "" {
		return errors.New("certificates need a rediss:// URL")
	}
	if f.CA != "" {
		pem, err := os.ReadFile(f.CA)
		if err != nil {
			return err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("%s holds no PEM certificate", f.CA)
		}
	}
	if f.Cert+f.Key != "" {
		cert, err := tls.LoadX509KeyPair(f.Cert, cmp.Or(f.Key, f.Cert))
		if err != nil {
			return fmt.Errorf("client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{cert}
	}
	return nil
}

// hidePasswords masks the passwords of URLs in a message, which may quote a
// misplaced argument.
func hidePasswords(message string) string {
	message = regexp.MustCompile(`(://[^\s:/@]*:)\S*@`).ReplaceAllString(message, "${1}xxxxx@")
	return regexp.MustCompile(`(?i)([?&]password=)[^&\s]*`).ReplaceAllString(message, "${1}xxxxx")
}

// addrs returns the nodes that the URL names.
func (f *redisFlags) addrs() []string {
	u, err := parseRedisURL(f.Redis)
	if err != nil {
		return nil
	}
	return append(u.Query()["addr"], u.Host)
}
