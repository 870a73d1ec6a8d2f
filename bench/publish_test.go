package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPublishReplacesOnlyTheScenariosThatWereRun(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, fstest.MapFS{
		"docs/performance.svg": {},
		"bench/RESULTS.md": {Data: []byte("# Results\n\n## `limit/hot`: about\n\nold figures\n" +
			"\n## `limit/distinct`: about\n\n| **kept** | 1/s | p | 1/s | 1× | ≥ 2×, missed |\n")},
	}))
	require.NoError(t, publish(strings.NewReader(`
		{"rows":[{"scenario":"limit/hot","work":"a<b","unit":"per second","ours":4,"peer":"p","theirs":2,"ratio":2,"target":"≥ 2×","verdict":"met"}]}
		{"rows":[{"scenario":"limit/lone","work":"c","unit":"per second","ours":1,"peer":"p","theirs":2,"ratio":0.5}]}`), folder))

	page, err := os.ReadFile(filepath.Join(folder, "bench", "RESULTS.md"))
	require.NoError(t, err)
	assert.Contains(t, string(page), "| **kept** |")
	assert.NotContains(t, string(page), "old figures")
	assert.Contains(t, string(page), "| a<b | 4/s | p | 2/s | 2× | ≥ 2×, met |")
	assert.Contains(t, string(page), "| **c** | 1/s |")

	chart, err := os.ReadFile(filepath.Join(folder, "docs", "performance.svg"))
	require.NoError(t, err)
	assert.Contains(t, string(chart), "a&lt;b")
	assert.Contains(t, string(chart), "limit/distinct: kept, against p")
	assert.NotContains(t, string(chart), "limit/lone")
}
