package main

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/server"
)

// serveOutput is what a running server has printed.
type serveOutput struct{ testrig.Output }

// await returns the first match of pattern, with its groups.
func (o *serveOutput) await(t *testing.T, pattern string) (match []string) {
	t.Helper()
	defer func() {
		if match == nil {
			t.Log(o)
		}
	}()
	re := regexp.MustCompile(pattern)
	testrig.Until(t, pattern, func() bool { return re.MatchString(o.String()) })
	return re.FindStringSubmatch(o.String())
}

func (o *serveOutput) addr(t *testing.T) string { return o.await(t, `listening addr=(\S+) `)[1] }

// startServer runs serve or demo in this process until the test ends.
func startServer(t *testing.T, args ...string) (addr string, out *serveOutput) {
	t.Helper()
	out = &serveOutput{}
	ctx, cancel := context.WithCancel(context.Background())
	exit := make(chan int)
	go func() { exit <- run(ctx, append(args, "--listen", "127.0.0.1:0", "--grace", "1s"), out, out) }()
	t.Cleanup(func() {
		cancel()
		assert.Equal(t, exitOK, <-exit, out)
	})
	return out.addr(t), out
}

// httpCall returns the status, or 0 if there was no answer.
func httpCall(method, url, body string, header ...string) (status int, text string) {
	r, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	for pair := range slices.Chunk(header, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0, err.Error()
	}
	defer reply.Body.Close()
	all, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, string(all)
}

func scratchFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestServeRefusesToStartAndSaysWhy(t *testing.T) {
	t.Setenv("REDIS_URL", "")
	t.Setenv("TIMERD_TOKEN", "")
	const some = "serve --redis redis://:hunter2@127.0.0.1:0 "
	for line, cause := range map[string]string{
		"serve":                        "timerd demo",
		some + "--listen :0":           "needs a token",
		some + "--listen 0.0.0.0:0":    "needs a token",
		some + "--listen host.test:80": "needs a token",
		"demo --listen [::]:0":         "needs a token",
		some + "--listen localhost":    "HOST:PORT",
		some + "--listen 99999":        "HOST:PORT",
		some + "--conf-file " + scratchFile(t, `{"listen-host":"","listen-port":7080}`): "needs a token",
		some + "--conf-file " + scratchFile(t, `listen-port: 1`):                        "CONF_FILE",
		some + "--conf-file " + scratchFile(t, `{"cb-retry-times":-1}`):                 "cb-retry-times",
		some + "--conf-file " + scratchFile(t, "\xff\xfe{\x00}\x00"):                    "UTF-16",
		some + "--conf-file " + scratchFile(t, "\x00{\x00}"):                            "UTF-16",
		some + "--conf-file " + scratchFile(t, `{"listen_host":"::1"}`):                 `write "listen-host"`,
		some + "--conf-file " + scratchFile(t, `{"cbRetryTimes":3}`):                    `write "cb-retry-times"`,
		some + "--conf-file " + scratchFile(t, "{\n\"listen-port\": 1,\n}\n"):           "line 3",
		some + "--conf-file " + scratchFile(t, `{"listen-port":"http"}`):                `listen-port cannot be "http"`,
		some + "--conf-file " + scratchFile(t, `[]`):                                    "JSON object",
		some + "--keep-dead 0":                                       "--keep-dead must be more than 0",
		some + "--keep-dead 7":                                       "12h or 7d",
		some + "--memory 256":                                        "with a unit",
		some + "--memory 1MB":                                        "at least 64MiB",
		some + "--max-attempts 0":                                    "--max-attempts",
		some + "--webhook-secret hunter2":                            "whsec_",
		some + "--allow-host https://host.test/":                     "allowed host",
		some + "--lease-ttl 0s":                                      "LeaseTTL",
		some + "--redis-ca ca.pem":                                   "rediss://",
		"serve redis://ada:hunter2@host.test":                        "unexpected argument",
		"serve --redis http://ada:hunter2@host.test":                 "scheme",
		"serve --redis redis://ada:hunter2/x@host.test":              "percent-encode",
		"serve --redis redis://ada:12/hunter2@host.test":             "percent-encode",
		"serve --redis redis://ada:12?hunter2@host.test":             "percent-encode",
		"serve --redis redis://ada:12#hunter2@host.test":             "percent-encode",
		"serve --redis redis://ada:a@b/hunter2@host.test":            "percent-encode",
		"serve --redis redis://ada:a@b?hunter2@host.test":            "percent-encode",
		"serve --redis redis://ada:hunter2%zz@host.test":             "percent-encode",
		"serve --redis redis://h.test?master_name=m --redis-cluster": "Sentinel",
	} {
		var out serveOutput
		ended, cancel := context.WithCancel(t.Context())
		cancel() // so that one that starts by mistake stops
		assert.Equal(t, exitUsage, run(ended, strings.Fields(line), &out, &out), line)
		assert.Contains(t, out.String(), cause, line)
		assert.NotContains(t, out.String(), "hunter2", line)
	}
}

func TestListenAddresses(t *testing.T) {
	for text, want := range map[string]string{"": "127.0.0.1:7080", "81": "127.0.0.1:81", "localhost:81": "localhost:81", "[::1]:81": "[::1]:81"} {
		got, err := listenAddress(" "+text, false)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	got, err := listenAddress(":81", true)
	require.NoError(t, err)
	assert.Equal(t, ":81", got)
}

func TestFlagsWinOverTheConfFile(t *testing.T) {
	var out serveOutput
	log := slog.New(slog.NewTextHandler(&out, nil))
	file := scratchFile(t, "\ufeff"+`{"listen-host":"::1","listen-port":"7081","cb-retry-times":3,"saving-home":"."}`)

	alone := serveCommand{ConfFile: file}
	require.NoError(t, alone.applyConfFile(log))
	assert.Equal(t, serverFlags{Listen: "[::1]:7081", MaxAttempts: new(3)}, alone.serverFlags)
	assert.Contains(t, out.String(), "Redis holds the tasks")

	flags := serverFlags{Listen: "127.0.0.1:1", MaxAttempts: new(9)}
	flagged := serveCommand{serverFlags: flags, ConfFile: file}
	require.NoError(t, flagged.applyConfFile(log))
	assert.Equal(t, flags, flagged.serverFlags)
}

func TestEveryFlagOfServeHasAVariableAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/http.md")
	require.NoError(t, err)
	var flags struct {
		Serve serveCommand `embed:""`
		Redis redisFlags   `embed:""`
	}
	for _, flag := range kong.Must(&flags, kong.NoDefaultHelp()).Model.Flags {
		require.Len(t, flag.Envs, 1, flag.Name)
		assert.Contains(t, string(manual), "`--"+flag.Name+"`")
		assert.Contains(t, string(manual), "`"+flag.Envs[0]+"`")
	}
	for arg, want := range map[string]string{"--help": "serve", "--version": "timerd "} {
		var out serveOutput
		assert.Equal(t, exitOK, run(t.Context(), []string{arg}, &out, io.Discard))
		assert.Contains(t, out.String(), want)
	}
}

func TestServeOnEveryKindOfRedis(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) []string{
		"bare address": func(t *testing.T) []string { return []string{redistest.Start(t).Addr()} },
		"password": func(t *testing.T) []string {
			node := redistest.Start(t)
			require.NoError(t, node.Client().ConfigSet(t.Context(), "requirepass", "hunter2/").Err())
			return []string{" REDIS://:hunter2%2F@" + node.Addr() + "/3 "}
		},
		"sentinel": func(t *testing.T) []string {
			nodes := redistest.StartSentinel(t).Sentinels
			return []string{fmt.Sprintf("redis://%s?master_name=%s&addr=%s", nodes[0].Addr(), redistest.MasterName, nodes[1].Addr())}
		},
		"cluster": func(t *testing.T) []string {
			return []string{"redis://" + redistest.StartCluster(t, 0).Servers[0].Addr(), "--redis-cluster"}
		},
		"tls": startTLSFront,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			addr, out := startServer(t, append([]string{"serve", "--token", "s3cret", "--redis"}, start(t)...)...)
			status, _ := httpCall("POST", "http://"+addr+"/api/enqueue", `{"data":1}`)
			assert.Equal(t, 401, status)
			status, text := httpCall("POST", "http://"+addr+"/api/enqueue", `{"data":2}`, "Authorization", "Bearer s3cret")
			assert.Equal(t, 200, status, text)
			_, text = httpCall("GET", "http://"+addr+"/api/dequeue", "", "Authorization", "Bearer s3cret")
			assert.Regexp(t, `^\[\{"uid":"[^"]+","data":2\}\]$`, text)
			assert.NotRegexp(t, "hunter2|s3cret", out.String())
		})
	}
}

// startTLSFront puts TLS in front of a Redis, which may be built without it.
func startTLSFront(t *testing.T) []string {
	node := redistest.Start(t)
	donor := httptest.NewTLSServer(nil) // for its certificate
	donor.Close()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: donor.TLS.Certificates})
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for front, err := listener.Accept(); err == nil; front, err = listener.Accept() {
			if back, err := net.Dial("tcp", node.Addr()); err == nil {
				go relay(front, back)
				go relay(back, front)
			}
		}
	}()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})
	return []string{"rediss://" + listener.Addr().String(), "--redis-ca", scratchFile(t, string(ca))}
}

func TestServeWaitsForRedis(t *testing.T) {
	t.Parallel()
	node := redistest.Start(t)
	node.Kill()
	addr, out := startServer(t, "serve", "--redis", node.Addr())
	out.await(t, "Redis does not answer")
	status, _ := httpCall("GET", "http://"+addr+"/health", "")
	assert.Equal(t, 503, status)
	require.NoError(t, node.Restart())
	testrig.Until(t, "health", func() bool {
		status, _ := httpCall("GET", "http://"+addr+"/health", "")
		return status == 200
	})
}

func TestSlowHeadersTimeOut(t *testing.T) {
	t.Parallel()
	addr, _ := startServer(t, "serve", "--redis", redistest.Start(t).Addr())
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(testrig.Patience)))
	_, err = io.WriteString(conn, "GET /health HTTP/1.1\r\n")
	require.NoError(t, err)
	_, err = io.ReadAll(conn)
	assert.NoError(t, err, "the server closes the connection")
}

func TestTheServersFlagsAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]server.Config{
		"":                             {Memory: 256 << 20},
		"--memory 1.5g --keep-dead 7d": {Memory: 1536 << 20, KeepDead: 7 * 24 * time.Hour},
		"--memory 512Mi --keep-dead 90m --webhook-secret a --webhook-secret b,c": {Memory: 512 << 20, KeepDead: 90 * time.Minute, Secret: "a,b,c"},
	} {
		var flags serverFlags
		_, err := kong.Must(&flags).Parse(strings.Fields(line))
		require.NoError(t, err)
		got, err := flags.config()
		require.NoError(t, err)
		assert.Equal(t, want, server.Config{Memory: got.Memory, KeepDead: got.KeepDead, Secret: got.Secret})
	}
}

func TestAClusterCanVerifyEachNodeUnderItsOwnName(t *testing.T) {
	t.Parallel()
	for query, name := range map[string]string{"": "127.0.0.1", "?tls_verify_node_host=true": ""} {
		client, err := (&redisFlags{Redis: "rediss://127.0.0.1:0" + query, Cluster: true}).client()
		require.NoError(t, err)
		cluster, _ := client.(*redis.ClusterClient)
		assert.Equal(t, name, cluster.Options().TLSConfig.ServerName)
		assert.NoError(t, client.Close())
	}
}
