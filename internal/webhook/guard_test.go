package webhook_test

import (
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/internal/webhook"
)

// These tests call the guard as a function of addresses. None is contacted.

func newGuard(t *testing.T, allow ...string) *webhook.Guard {
	t.Helper()
	guard, err := webhook.NewGuard(allow, func(to netip.AddrPort) bool { return to.String() == "10.0.0.9:6379" })
	require.NoError(t, err)
	return guard
}

func TestGuardByDefault(t *testing.T) {
	guard := newGuard(t)
	for _, to := range []string{
		"127.0.0.1:80", "[::1]:80", "10.0.0.9:80", "192.168.1.1:443", "192.0.2.1:80", "[2001:db8::1]:80",
		"169.253.255.255:80", "169.255.0.0:80", "[64:ff9b::c000:201]:80",
	} {
		assert.NoError(t, guard.Check("host", netip.MustParseAddrPort(to)), to)
	}
	for _, to := range []string{
		"169.254.169.254:80", "169.254.0.1:80", "[fe80::1]:80", "[fe80::1%eth0]:80", "224.0.0.1:80", "[ff02::1]:80",
		"100.100.100.200:80", "168.63.129.16:80", "192.0.0.192:80", "[fd00:ec2::254]:80", "[fd00:ec2::254%eth0]:80",
		"[fd20:ce::254]:80", "10.0.0.9:6379", "[::ffff:10.0.0.9]:6379",
	} {
		assert.ErrorIs(t, guard.Check("host", netip.MustParseAddrPort(to)), webhook.ErrRefused, to)
	}
}

func TestNoSpellingOfALinkLocalAddressPasses(t *testing.T) {
	guard, rng := newGuard(t, "169.254.0.0/16", "::/0", "host"), rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		c, d := byte(rng.Uint32()), byte(rng.Uint32())
		for _, addr := range []netip.Addr{
			netip.AddrFrom4([4]byte{169, 254, c, d}),
			netip.AddrFrom16([16]byte{10: 0xff, 0xff, 169, 254, c, d}),
			netip.AddrFrom16([16]byte{1: 0x64, 0xff, 0x9b, 12: 169, 254, c, d}),
			netip.AddrFrom16([16]byte{0x20, 0x02, 169, 254, c, d, 15: 1}),
		} {
			require.ErrorIs(t, guard.Check("host", netip.AddrPortFrom(addr, 80)), webhook.ErrRefused, addr)
			require.ErrorIs(t, guard.CheckUnresolved(addr.String(), 80), webhook.ErrRefused, addr)
		}
	}
}

func TestAllowedHostsNarrowTheGuard(t *testing.T) {
	guard := newGuard(t, " Hooks.Example.com ", "*.internal", "api.test:8443", "10.0.0.0/24", "[2001:db8::1]:80")
	for _, c := range []struct {
		name, to string
		allowed  bool
	}{
		{"hooks.example.com", "192.0.2.1:443", true},
		{"HOOKS.example.com.", "192.0.2.1:80", true},
		{"a.hooks.example.com", "192.0.2.1:443", false},
		{"a.b.internal", "192.0.2.1:80", true},
		{"internal", "192.0.2.1:80", false},
		{"notinternal", "192.0.2.1:80", false},
		{"api.test", "192.0.2.1:8443", true},
		{"api.test", "192.0.2.1:443", false},
		{"any", "10.0.0.7:80", true},
		{"any", "10.0.1.7:80", false},
		{"any", "10.0.0.9:6379", false},
		{"any", "[2001:db8::1]:80", true},
		{"localhost", "127.0.0.1:80", false},
	} {
		assert.Equal(t, c.allowed, guard.Check(c.name, netip.MustParseAddrPort(c.to)) == nil, "%v", c)
	}
	assert.NoError(t, guard.CheckUnresolved("unresolved.test", 80), "it may resolve into the range")
	assert.ErrorIs(t, newGuard(t, "a.test").CheckUnresolved("b.test", 80), webhook.ErrRefused)
}

func TestBadAllowedHostsAreErrors(t *testing.T) {
	for _, entry := range []string{"", "*", "a b", "host:0", "host:http", "10.0.0.0/33", "https://u:hunter2@example.com/"} {
		_, err := webhook.NewGuard([]string{entry}, nil)
		require.Error(t, err, entry)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func nodesOf(t *testing.T, client redis.UniversalClient, named ...string) *webhook.Nodes {
	b := backend.New(client, backend.Config{Prefix: "t"})
	t.Cleanup(b.Stop)
	return webhook.NewNodes(b, named)
}

func TestNodesKnowEverySpellingOfALocalRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	nodes, port := nodesOf(t, server.Client(), "192.0.2.1:26379"), netip.MustParseAddrPort(server.Addr()).Port()
	for _, addr := range []string{"127.0.0.1", "127.9.9.9", "::1", "0.0.0.0", "::", "::ffff:127.0.0.1"} {
		assert.True(t, nodes.Contains(netip.AddrPortFrom(netip.MustParseAddr(addr), port)), addr)
		assert.False(t, nodes.Contains(netip.AddrPortFrom(netip.MustParseAddr(addr), port+1)), addr)
	}
	assert.True(t, nodes.Contains(netip.MustParseAddrPort("192.0.2.1:26379")))
	assert.False(t, nodes.Contains(netip.AddrPortFrom(netip.MustParseAddr("203.0.113.1"), port)))
}
