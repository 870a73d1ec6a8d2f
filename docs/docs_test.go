// Package docs holds the manual, and the tests that keep it true.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// files returns the text of each file in the repository that ends in suffix.
func files(t *testing.T, suffix string) map[string]string {
	t.Helper()
	root, texts := os.DirFS(".."), make(map[string]string)
	require.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, suffix) {
			return err
		}
		text, err := fs.ReadFile(root, name)
		texts[name] = strings.ReplaceAll(string(text), "\r\n", "\n")
		return err
	}))
	return texts
}

func words(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestEveryGoSnippetIsAnExcerptOfCompiledCode(t *testing.T) {
	var compiled strings.Builder
	for _, code := range files(t, ".go") {
		compiled.WriteString(words(code))
	}
	snippets := 0
	for page, text := range files(t, ".md") {
		for _, snippet := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(text, -1) {
			snippets++
			if !strings.Contains(compiled.String(), words(snippet[1])) {
				t.Errorf("%s has a snippet that is in no Go file:\n%s", page, snippet[1])
			}
		}
	}
	assert.Positive(t, snippets)
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for page, text := range files(t, ".md") {
		prose := regexp.MustCompile("(?s)```.*?```|`[^`]*`").ReplaceAllString(text, "")
		for _, link := range regexp.MustCompile(`\]\(([^)#:]+)[)#]`).FindAllStringSubmatch(prose, -1) {
			_, err := os.Stat(path.Join("..", path.Dir(page), link[1]))
			assert.NoError(t, err, "%s links to %s", page, link[1])
		}
	}
}

func TestEveryArrowOfTheArchitectureIsAnImport(t *testing.T) {
	imports := make(map[string]string) // a package's files, by its name
	for name, code := range files(t, ".go") {
		folder := path.Base(path.Join("timer", path.Dir(name)))
		if !strings.HasSuffix(name, "_test.go") && !strings.HasPrefix(name, "e2e/") && !strings.HasPrefix(name, "examples/") {
			imports[folder] += code
		}
	}
	arrows := regexp.MustCompile(`(?m)^ +(.+) --> (.+)$`).FindAllStringSubmatch(files(t, ".md")["docs/architecture.md"], -1)
	require.NotEmpty(t, arrows)
	for _, arrow := range arrows {
		for from := range strings.SplitSeq(arrow[1], " & ") {
			for to := range strings.SplitSeq(arrow[2], " & ") {
				if !strings.Contains(imports[from], "/"+to+"\"\n") {
					t.Errorf("%s does not import %s", from, to)
				}
			}
		}
	}
}
