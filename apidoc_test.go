package timer_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/run"
)

func TestNoInternalTypeShowsInTheDocOfAPublicPackage(t *testing.T) {
	t.Parallel()
	const format = `{{if ne .Name "main"}}{{.ImportPath}}|{{.Dir}}|{{join .GoFiles " "}}{{"\n"}}{{end}}`
	out, err := exec.CommandContext(t.Context(), "go", "list", "-find", "-f", format, "./...").Output()
	require.NoError(t, err)

	var checked []string
	for line := range strings.Lines(string(out)) {
		fields := strings.Split(strings.TrimSpace(line), "|")
		if len(fields) < 3 || strings.Contains(fields[0], "/internal/") {
			continue
		}
		checked = append(checked, path.Base(fields[0]))
		for name := range strings.FieldsSeq(fields[2]) {
			assert.Empty(t, internalNamesInDoc(t, filepath.Join(fields[1], name), nil), "in %s of %s", name, fields[0])
		}
	}
	assert.Subset(t, checked, []string{"timer", "tasks", "server", "dashboard", "metrics", "tracing", "timertest"})
}

func TestTheCheckOfTheDocFindsWhatShowsAndNothingElse(t *testing.T) {
	t.Parallel()
	const source = `package p

import other "example.com/internal/inner"

type Alias = other.A
type Struct struct { Shown other.B; hidden other.Hidden }
const Constant = string(other.C)
var Typed other.D
var ErrSame = other.ErrValue
func Func(other.E) { other.Body() }
func (Struct) Method() other.F
func (Elsewhere) Method() other.G
func (hidden) Method() other.Hidden
`
	want := []string{"other.A", "other.B", "other.C", "other.D", "other.E", "other.F", "other.G"}
	assert.Equal(t, want, internalNamesInDoc(t, "p.go", source))
}

func TestPublicKindsAndOutcomesAreTheStoredOnes(t *testing.T) {
	t.Parallel()
	for public, stored := range map[timer.Kind]run.Kind{
		timer.KindTimer:     run.Timer,
		timer.KindRateLimit: run.RateLimit,
		timer.KindSchedule:  run.Schedule,
		timer.KindWindow:    run.Window,
		timer.KindQueue:     run.Queue,
		timer.KindLeader:    run.Leader,
	} {
		assert.Equal(t, string(stored), string(public))
	}
	for public, stored := range map[timer.Outcome]run.Outcome{
		timer.OutcomeOK:        run.Succeeded,
		timer.OutcomeError:     run.Failed,
		timer.OutcomePanic:     run.Panicked,
		timer.OutcomeTimeout:   run.TimedOut,
		timer.OutcomeCancelled: run.Cancelled,
		timer.OutcomeLost:      run.Lost,
		timer.OutcomeSnoozed:   run.Snoozed,
		timer.OutcomeSkipped:   run.Skipped,
	} {
		assert.Equal(t, string(stored), string(public))
	}
}

// internalNamesInDoc returns what a file's exported declarations name of internal packages.
// A variable's value does not count, since errors must be the same in every package.
func internalNamesInDoc(t *testing.T, filename string, source any) (names []string) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), filename, source, 0)
	require.NoError(t, err)
	internal := map[string]bool{}
	for _, spec := range file.Imports {
		importPath := strings.Trim(spec.Path.Value, `"`)
		name := path.Base(importPath)
		if spec.Name != nil {
			name = spec.Name.Name
		}
		internal[name] = strings.Contains(importPath, "/internal/")
	}

	ast.FileExports(file)
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			node.Body = nil
			return node.Recv == nil || isExportedType(node.Recv.List[0].Type)
		case *ast.GenDecl:
			if node.Tok == token.VAR {
				for _, spec := range node.Specs {
					spec.(*ast.ValueSpec).Values = nil
				}
			}
		case *ast.SelectorExpr:
			if pkg, ok := node.X.(*ast.Ident); ok && internal[pkg.Name] {
				names = append(names, pkg.Name+"."+node.Sel.Name)
			}
		}
		return true
	})
	return names
}

func isExportedType(receiver ast.Expr) bool {
	return ast.IsExported(strings.TrimPrefix(types.ExprString(receiver), "*"))
}
