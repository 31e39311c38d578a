package overload

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func withoutSockets(h http.Handler) func(*http.Request) int {
	return func(r *http.Request) int {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, r)
		return w.Code
	}
}

func simulate(t *testing.T, s Scenario, p Protection) (log Log) {
	synctest.Test(t, func(*testing.T) { log = Run(s, p, withoutSockets) })
	return log
}

func printHeading(title string, columns []Protection) {
	fmt.Print("\n| ", title, " |")
	for _, p := range columns {
		fmt.Print(" ", p.Name, " |")
	}
	fmt.Println("\n|---|" + strings.Repeat("--:|", len(columns)))
}

// TestFloods prints a table, and holds the gate to its targets. It is a test because only a test gets simulated time.
func TestFloods(t *testing.T) {
	printHeading("Simulated: useful replies a second and their median; the light keys' success and p99", SlowBackend().Protections())
	impatient := flood("One key, 1,500/s; clients give up after 300 ms", 1, 1500)
	impatient.patience = 300 * time.Millisecond
	var lightP99 []time.Duration
	for _, s := range []Scenario{
		flood("Calm: only the light keys", 0, 0), flood("One key, 7,900/s", 1, 7900), flood("One key, 1,500/s", 1, 1500), impatient,
		flood("20 keys, 1,500/s in all", 20, 1500), SlowBackend(), flood("A new key for each request, 1,500/s", 0, 1500),
	} {
		figures := map[string]Figures{}
		fmt.Print("| ", s.Name, " |")
		for _, p := range s.Protections() {
			figures[p.Name] = simulate(t, s, p).Figures()
			fmt.Print(" ", figures[p.Name], " |")
		}
		fmt.Println()

		chi, gate := figures[Chi(0).Name], figures["A gate of 16"]
		assert.GreaterOrEqual(t, gate.useful, 0.95*chi.useful, "%s: useful replies, against chi's", s.Name)
		if s.heavyKeys > 0 {
			assert.GreaterOrEqual(t, gate.lightSuccess, 99.0, "%s: the light keys' success", s.Name)
		}
		lightP99 = append(lightP99, gate.lightP99)
	}
	assert.LessOrEqual(t, lightP99[1], lightP99[0]*3/2, "the light keys' p99 at ten times the capacity")
}
