package testproc

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// CheckExample runs a framework's example server, and holds it to what its comment says.
func CheckExample(t *testing.T, pkg string) {
	url := Serve(t, Build(t, pkg))
	statuses := func(path string, n int) (got []int) {
		for range n {
			res, err := http.Get(url + path)
			require.NoError(t, err)
			require.NoError(t, res.Body.Close())
			got = append(got, res.StatusCode)
		}
		return got
	}
	assert.Equal(t, []int{200, 200, 429}, statuses("/search/cats", 3))
	assert.Equal(t, []int{200, 200, 200, 429}, statuses("/tenants/acme/report", 4))
	assert.Equal(t, []int{200}, statuses("/tenants/other/report", 1))
	root := statuses("/", 150)
	assert.NotContains(t, root[:100-8], 429)
	assert.Contains(t, root, 429)
}
