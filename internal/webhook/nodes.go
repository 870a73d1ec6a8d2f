package webhook

import (
	"context"
	"net"
	"net/netip"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
)

const (
	surveyEvery   = 10 * time.Second
	surveyTimeout = time.Second

	// sentinelAddr is what go-redis puts in place of a Sentinel master's address.
	sentinelAddr = "FailoverClient"
)

// Nodes knows the addresses of a store's Redis: masters, replicas, Sentinels
// and Cluster buses. It surveys them when it is asked, and forgets none, since
// a node that has gone may come back.
type Nodes struct {
	backend *backend.Backend
	named   []string

	first    sync.Once
	surveyed atomic.Pointer[time.Time] // nil during a survey

	mu    sync.RWMutex
	known map[netip.AddrPort]bool
	own   map[netip.Addr]bool // this machine's addresses
}

// NewNodes returns the nodes that b's client leads to, and those named, each as
// host:port. It does not touch Redis.
func NewNodes(b *backend.Backend, named []string) *Nodes {
	return &Nodes{backend: b, named: named, known: map[netip.AddrPort]bool{}, own: map[netip.Addr]bool{}}
}

// Contains reports whether a connection to addr would reach a node.
func (n *Nodes) Contains(addr netip.AddrPort) bool {
	n.first.Do(n.survey)
	if last := n.surveyed.Load(); last != nil && time.Since(*last) > surveyEvery && n.surveyed.CompareAndSwap(last, nil) {
		n.backend.Go(n.survey)
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.known[n.nodeKey(addr)]
}

// nodeKey gives all of this machine's addresses one spelling, because a server
// may listen on every one.
func (n *Nodes) nodeKey(to netip.AddrPort) netip.AddrPort {
	addr := bareAddr(to.Addr())
	if addr.IsLoopback() || addr.IsUnspecified() || n.own[addr] {
		addr = netip.IPv6Loopback()
	}
	return netip.AddrPortFrom(addr, to.Port())
}

// survey learns what it can. What Redis will not tell now, it may next time.
func (n *Nodes) survey() {
	defer func() { n.surveyed.Store(new(time.Now())) }()
	own, _ := net.InterfaceAddrs()
	n.mu.Lock()
	for _, addr := range own {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			n.own[bareAddr(prefix.Addr())] = true
		}
	}
	n.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), surveyTimeout)
	defer cancel()
	n.add(ctx, n.named...)
	_ = n.backend.Await(ctx, func(ctx context.Context, client redis.UniversalClient) {
		switch shown := client.(type) {
		case interface{ Options() *redis.Options }:
			n.surveyServer(ctx, client, shown.Options())
		case interface{ Options() *redis.ClusterOptions }:
			n.add(ctx, shown.Options().Addrs...)
			n.surveyCluster(ctx)
		}
	})
}

func (n *Nodes) surveyServer(ctx context.Context, client redis.UniversalClient, options *redis.Options) {
	if options.Network == "unix" { // it may have a port on this machine too
		info := redis.NewInfoCmd(ctx, "info", "server")
		_ = client.Process(ctx, info)
		n.add(ctx, ":"+info.Item("Server", "tcp_port"))
	} else if options.Addr != sentinelAddr {
		n.add(ctx, options.Addr)
	} else if conn, err := options.Dialer(ctx, "tcp", options.Addr); err == nil {
		master := conn.RemoteAddr().String()
		_ = conn.Close()
		n.add(ctx, master)
	}
	info := client.Info(ctx, "replication").Val()
	for _, replica := range regexp.MustCompile(`ip=([^,]+),port=(\d+)`).FindAllStringSubmatch(info, -1) {
		n.add(ctx, net.JoinHostPort(replica[1], replica[2]))
	}
}

func (n *Nodes) surveyCluster(ctx context.Context) {
	_ = n.backend.Cluster.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
		n.add(ctx, master.Options().Addr)
		return nil
	})
	list := n.backend.Client.ClusterNodes(ctx).Val()
	for _, node := range regexp.MustCompile(`(?m)^\S+ (\S+):(\d+)@(\d+)`).FindAllStringSubmatch(list, -1) {
		n.add(ctx, net.JoinHostPort(node[1], node[2]), net.JoinHostPort(node[1], node[3]))
	}
}

// Watch learns the Sentinels, which announce themselves on their master every
// two seconds, until ctx ends. Without Sentinel it returns at once.
func (n *Nodes) Watch(ctx context.Context) {
	if client, ok := n.backend.Client.(interface{ Options() *redis.Options }); !ok || client.Options().Addr != sentinelAddr {
		return
	}
	n.first.Do(n.survey)
	n.backend.Go(func() { n.listen(ctx) }) // subscribing can block, whatever ctx does
	<-ctx.Done()
}

func (n *Nodes) listen(ctx context.Context) {
	hellos := n.backend.ClientFor(backend.Route{}).Subscribe(ctx, "__sentinel__:hello")
	defer context.AfterFunc(ctx, func() { _ = hellos.Close() })()
	for hello := range hellos.Channel() {
		// Its address, id and epoch, then the master's name, address and epoch.
		if f := strings.Split(hello.Payload, ","); len(f) >= 7 {
			n.add(ctx, net.JoinHostPort(f[0], f[1]), net.JoinHostPort(f[5], f[6]))
		}
	}
}

// add notes each host:port under all the addresses that it resolves to.
func (n *Nodes) add(ctx context.Context, addresses ...string) {
	for _, address := range addresses {
		host, service, _ := net.SplitHostPort(address)
		port, ok := parsePort(service)
		if !ok {
			continue // a Unix socket
		}
		addrs := []netip.Addr{netip.IPv6Loopback()}
		if host != "" {
			addrs, _ = net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
		n.mu.Lock()
		for _, addr := range addrs {
			n.known[n.nodeKey(netip.AddrPortFrom(addr, port))] = true
		}
		n.mu.Unlock()
	}
}
