package webhook

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// ErrRefused marks a destination that webhooks may not go to.
var ErrRefused = errors.New("webhooks may not go there")

// A Guard decides where webhooks may go.
type Guard struct {
	rules   []rule // none allows every host
	isRedis func(netip.AddrPort) bool
}

// A rule allows a name, a domain or a range of addresses.
type rule struct {
	name   string // "host", or ".domain" for every name under it
	prefix netip.Prefix
	port   uint16 // 0 is any
}

// NewGuard returns a Guard that refuses link-local and metadata addresses and
// those for which isRedis is true. If allow is not empty it also refuses what
// matches none of its entries: "host", "*.domain" or an address, each with an
// optional port, or a CIDR range.
func NewGuard(allow []string, isRedis func(netip.AddrPort) bool) (*Guard, error) {
	g := &Guard{isRedis: isRedis}
	for _, entry := range allow {
		r, ok := parseRule(strings.TrimSpace(entry))
		if !ok {
			shown := entry[strings.LastIndex(entry, "@")+1:] // without a password
			return nil, fmt.Errorf("allowed host %q is none of host, host:port, *.domain, an address and a CIDR range", shown)
		}
		g.rules = append(g.rules, r)
	}
	return g, nil
}

func parseRule(entry string) (r rule, ok bool) {
	if prefix, err := netip.ParsePrefix(entry); err == nil {
		return rule{prefix: prefix}, true
	}
	if host, port, err := net.SplitHostPort(entry); err == nil {
		r.port, ok = parsePort(port)
		if !ok {
			return r, false
		}
		entry = host
	}
	if addr, err := netip.ParseAddr(strings.Trim(entry, "[]")); err == nil {
		addr = bareAddr(addr)
		r.prefix = netip.PrefixFrom(addr, addr.BitLen())
		return r, true
	}
	entry = canonicalName(entry)
	r.name = strings.TrimPrefix(entry, "*")
	return r, regexp.MustCompile(`^(\*?\.)?[\pL\pN_-]+(\.[\pL\pN_-]+)*$`).MatchString(entry)
}

func parsePort(text string) (uint16, bool) {
	port, err := strconv.ParseUint(text, 10, 16)
	return uint16(port), err == nil && port != 0
}

func canonicalName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// bareAddr strips what can dress one address up as another.
func bareAddr(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// allows reports whether a rule lets name in. An invalid addr stands for any
// address that the name might turn out to have.
func (g *Guard) allows(name string, addr netip.Addr, port uint16) bool {
	return g.rules == nil || slices.ContainsFunc(g.rules, func(r rule) bool {
		switch {
		case r.port != 0 && r.port != port:
			return false
		case r.prefix.IsValid():
			return !addr.IsValid() || r.prefix.Contains(addr)
		}
		return name == r.name || r.name[0] == '.' && strings.HasSuffix(name, r.name)
	})
}

// Check refuses a connection to name at the address that it resolved to.
func (g *Guard) Check(name string, to netip.AddrPort) error {
	addr := bareAddr(to.Addr())
	switch {
	case isReserved(addr):
		return fmt.Errorf("%v is a link-local, multicast or cloud metadata address: %w", addr, ErrRefused)
	case !g.allows(canonicalName(name), addr, to.Port()):
		return fmt.Errorf("%q at port %d is not an allowed host: %w", name, to.Port(), ErrRefused)
	case addr.IsValid() && g.isRedis(netip.AddrPortFrom(addr, to.Port())):
		return fmt.Errorf("%v is this server's own Redis: %w", to, ErrRefused)
	}
	return nil
}

// CheckUnresolved is Check as far as it can be told without looking up a name.
func (g *Guard) CheckUnresolved(name string, port uint16) error {
	addr, _ := netip.ParseAddr(name)
	if canonicalName(name) == "localhost" {
		// It has two addresses, and one may be allowed.
		if g.Check(name, netip.AddrPortFrom(netip.IPv6Loopback(), port)) == nil {
			return nil
		}
		addr = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return g.Check(name, netip.AddrPortFrom(addr, port))
}

// dial checks each address after it is resolved and before it is contacted, so
// a name that changes its answer gains nothing.
func (g *Guard) dial(ctx context.Context, dialer net.Dialer, network, address string) (net.Conn, error) {
	name, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, _ := parsePort(service)
	if err := g.CheckUnresolved(name, port); err != nil {
		return nil, err
	}
	dialer.Control = func(_, resolved string, _ syscall.RawConn) error {
		to, err := netip.ParseAddrPort(resolved)
		if err != nil {
			return err
		}
		return g.Check(name, to)
	}
	return dialer.DialContext(ctx, network, address)
}

// isReserved reports whether addr is link-local, multicast or a metadata service, also
// inside an IPv6 address.
func isReserved(addr netip.Addr) bool {
	if b := addr.As16(); addr.Is6() {
		switch {
		case string(b[:12]) == "\x00\x64\xff\x9b\x00\x00\x00\x00\x00\x00\x00\x00", string(b[:6]) == "\x00\x64\xff\x9b\x00\x01":
			addr = netip.AddrFrom4([4]byte(b[12:])) // NAT64
		case string(b[:2]) == "\x20\x02":
			addr = netip.AddrFrom4([4]byte(b[2:6])) // 6to4
		}
	}
	if addr.IsLinkLocalUnicast() || addr.IsMulticast() {
		return true
	}
	// The metadata services that are not link-local.
	var text [len("ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff")]byte
	switch string(addr.AppendTo(text[:0])) {
	case "100.100.100.200", // Alibaba
		"168.63.129.16",                 // Azure
		"192.0.0.192",                   // Oracle
		"fd00:c1::a9fe:a9fe",            // Oracle
		"fd00:ec2::254", "fd00:ec2::23", // AWS
		"fd20:ce::254",      // Google
		"fd00:a9fe:a9fe::1", // Akamai
		"fd00:42::42":       // Scaleway
		return true
	}
	return false
}
