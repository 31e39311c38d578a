package overload

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var plotFile = flag.String("plot", "", "draw the scenario of a slow backend into this file")

func withoutSockets(h http.Handler) func(*http.Request) int {
	return func(r *http.Request) int {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, r)
		return w.Code
	}
}

// simulate returns a log for each of the Protections.
func simulate(t *testing.T, s Scenario) (logs []Log) {
	synctest.Test(t, func(*testing.T) {
		for _, p := range Protections() {
			logs = append(logs, Run(s, p, withoutSockets))
		}
	})
	return logs
}

// TestSimulation prints a table, and holds the gate to its targets. It is a test because only a test gets simulated time.
func TestSimulation(t *testing.T) {
	fmt.Print("\n| Simulated: useful replies a second and their median; the light keys' success and p99 |")
	for _, p := range Protections() {
		fmt.Print(" ", p.Name, " |")
	}
	fmt.Println("\n|---|" + strings.Repeat("--:|", len(Protections())))

	calm, tenfold := Scenario{Name: "Calm: only the light keys"}, Scenario{Name: "One key, 7,900/s", heavyKeys: 1, rate: 7900}
	gate := map[Scenario]Figures{}
	for _, s := range []Scenario{
		calm, {Name: "One key, 1,500/s", heavyKeys: 1, rate: 1500}, tenfold, {Name: "20 keys, 1,500/s in all", heavyKeys: 20, rate: 1500},
		SlowBackend(), {Name: "A new key for each request, 1,500/s", rate: 1500},
	} {
		logs := simulate(t, s)
		fmt.Print("| ", s.Name, " |")
		for _, log := range logs {
			fmt.Print(" ", log.Figures(), " |")
		}
		fmt.Println()

		chi := logs[2].Figures()
		gate[s] = logs[3].Figures()
		assert.GreaterOrEqual(t, gate[s].useful, 0.95*chi.useful, "%s: useful replies, against chi's", s.Name)
		if s.heavyKeys > 0 {
			assert.GreaterOrEqual(t, gate[s].lightSuccess, 99.0, "%s: the light keys' success", s.Name)
		}
		if s.slow && *plotFile != "" {
			require.NoError(t, os.WriteFile(*plotFile, []byte(plot(logs[:4])), 0o666))
		}
	}
	assert.LessOrEqual(t, gate[tenfold].lightP99, gate[calm].lightP99*3/2, "the light keys' p99 at ten times the capacity")
}
