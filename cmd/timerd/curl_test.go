package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig"
)

// A curlSession runs commands as a reader would, pasting in the last receipt.
type curlSession struct {
	t       *testing.T
	receipt string
}

func newCurlSession(t *testing.T) *curlSession {
	for _, program := range []string{"sh", "curl"} {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "" {
			t.Skip(err)
		}
	}
	return &curlSession{t: t}
}

func (s *curlSession) run(command string) string {
	shell := exec.CommandContext(s.t.Context(), "sh", "-c", strings.ReplaceAll(command, "RECEIPT", s.receipt))
	shell.Env = append(os.Environ(), "no_proxy=*")
	out, err := shell.Output()
	require.NoError(s.t, err, command)
	if match := regexp.MustCompile(`"receipt":"([^"]+)"`).FindSubmatch(out); match != nil {
		s.receipt = string(match[1])
	}
	return strings.TrimSpace(string(out))
}

func TestTheCurlExamplesOfTheManual(t *testing.T) {
	t.Parallel()
	session, bodies := newCurlSession(t), make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	}))
	defer hook.Close()
	addr, _ := startServer(t, "demo")
	text, err := os.ReadFile("../../docs/http.md")
	require.NoError(t, err)
	manual := strings.NewReplacer("localhost:7080", addr, "http://localhost:9000", hook.URL, "\r", "").Replace(string(text))

	examples := regexp.MustCompile(`(?m)^\$ (curl .*)\n(.*)$`).FindAllStringSubmatch(manual, -1)
	require.NotEmpty(t, examples)
	require.Len(t, examples, strings.Count(manual, "curl "), "every one is run")
	for _, example := range examples {
		assert.Regexp(t, "^"+strings.ReplaceAll(regexp.QuoteMeta(example[2]), "…", `[^"]+`)+"$", session.run(example[1]))
	}
	for range 2 {
		select {
		case body := <-bodies:
			assert.Contains(t, manual, body)
		case <-time.After(testrig.Patience):
			require.Fail(t, "an example's delivery is missing")
		}
	}
}

func TestTheCommandsThatTheDemoPrintsWork(t *testing.T) {
	t.Parallel()
	session := newCurlSession(t)
	_, out := startServer(t, "demo")
	out.await(t, `(?s)throwaway.*DELETE.*\n`)
	var got []string
	for _, command := range regexp.MustCompile(`(?m)^  curl .*`).FindAllString(out.String(), -1) {
		got = append(got, session.run(command))
	}
	assert.Regexp(t, `(?s)job_uid.*"hello":"world".*"acknowledged":1.*"OK".*"ada".*"OK"`, strings.Join(got, "\n"))
}
