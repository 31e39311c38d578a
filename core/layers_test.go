package core_test

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// exportData asks the go command for a compiled package, since a test that is built with -trimpath cannot find GOROOT.
func exportData(path string) (io.ReadCloser, error) {
	file, err := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path).Output()
	if err != nil {
		return nil, err
	}
	return os.Open(strings.TrimSpace(string(file)))
}

// docs/architecture.md promises this order, so that the package can be read from top to bottom.
func TestEachFileUsesOnlyThoseBeforeIt(t *testing.T) {
	order := strings.Fields("doc store limit text decision observe memory  plan fallback local outage inflight ticket wait  limiter allow admin gate")
	names, err := filepath.Glob("*.go")
	require.NoError(t, err)
	fset, rank := token.NewFileSet(), func(name string) int { return slices.Index(order, strings.TrimSuffix(name, ".go")) }
	var files []*ast.File
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		require.NotEqual(t, -1, rank(name), "%s is not in the order", name)
		file, err := parser.ParseFile(fset, name, nil, 0)
		require.NoError(t, err)
		files = append(files, file)
	}
	info := types.Info{Uses: map[*ast.Ident]types.Object{}}
	pkg, err := (&types.Config{Importer: importer.ForCompiler(fset, "gc", exportData)}).Check("core", fset, files, &info)
	require.NoError(t, err)
	for use, used := range info.Uses {
		if from, to := fset.Position(use.Pos()), fset.Position(used.Pos()); used.Pkg() == pkg {
			assert.LessOrEqual(t, rank(to.Filename), rank(from.Filename), "%v uses %s of %s", from, used.Name(), to.Filename)
		}
	}
}
