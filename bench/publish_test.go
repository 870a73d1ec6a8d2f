package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPublishReplacesOnlyTheFigures(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "performance.md")
	require.NoError(t, os.WriteFile(path, []byte("prose\n"+generatedMark+"old figures"), 0o600))
	require.NoError(t, publish(strings.NewReader(`
		{"rows":[{"scenario":"limit/hot","work":"a<b","unit":"per second","ours":4,"peer":"p","theirs":2,"ratio":2,"target":"≥ 2×","verdict":"met"}]}
		{"rows":[{"scenario":"limit/lone","work":"c","unit":"per second","ours":1,"peer":"p","theirs":2,"ratio":0.5}]}`), folder))

	page, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(string(page), "prose\n"))
	assert.NotContains(t, string(page), "old figures")
	assert.Contains(t, string(page), "| a<b | 4/s | p | 2/s | 2× | ≥ 2×, met |")
	assert.Contains(t, string(page), "| **c** | 1/s |")

	chart, err := os.ReadFile(filepath.Join(folder, "performance.svg"))
	require.NoError(t, err)
	assert.Contains(t, string(chart), "a&lt;b")
	assert.NotContains(t, string(chart), "limit/lone")
}
