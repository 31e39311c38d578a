package overload

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
)

// bestFixed tries gates of sizes around a replica's part of the workers, and one that never fills.
func bestFixed(t *testing.T, s Scenario) (size int, useful float64) {
	for _, factor := range []float64{0.5, 1, 1.2, 1.5, 2, 4, 8, 10_000} {
		slots := int(math.Ceil(factor * float64(s.workers) / float64(max(s.replicas, 1))))
		if f := simulate(t, s, Gate("", core.GateConfig{Slots: slots})).Figures(); f.useful > useful {
			size, useful = slots, f.useful
		}
	}
	return size, useful
}

// TestSizing gives each protection one setting for all the services, and compares it with the best fixed size for each.
func TestSizing(t *testing.T) {
	contenders := func(s Scenario) []Protection {
		return []Protection{
			Gate("Slots: 16, and a Target", core.GateConfig{Slots: 16, Target: s.patience / 3}),
			Gate("Slots: 64", core.GateConfig{Slots: 64}), Chi(64), Failsafe(),
		}
	}
	type score struct{ useful, light float64 } // in percent
	all := services()
	sizes, scores := make([]int, len(all)), make([][]score, len(all))
	t.Run("services", func(t *testing.T) {
		for i, s := range all {
			t.Run(s.Name, func(t *testing.T) {
				t.Parallel()
				var best float64
				sizes[i], best = bestFixed(t, s)
				for _, p := range contenders(s) {
					f := simulate(t, s, p).Figures()
					scores[i] = append(scores[i], score{100 * f.useful / best, f.lightSuccess})
				}
			})
		}
	})

	printHeading("Simulated: useful replies as a part of the best fixed size's; the light keys' success", slices.Insert(contenders(all[0]), 0, Protection{Name: "Best fixed size"}))
	means := make([]score, len(scores[0]))
	for i, s := range all {
		fmt.Print("| ", s.Name, " | ", sizes[i], " |")
		for j, got := range scores[i] {
			fmt.Printf(" %.0f%%; %.0f%% |", got.useful, got.light)
			means[j] = score{means[j].useful + got.useful/float64(len(all)), means[j].light + got.light/float64(len(all))}
		}
		fmt.Println()
	}
	fmt.Print("| Mean | |")
	for _, mean := range means {
		fmt.Printf(" %.1f%%; %.1f%% |", mean.useful, mean.light)
	}
	fmt.Println()
	assert.GreaterOrEqual(t, means[0].useful, 93.0, "useful replies")
	assert.GreaterOrEqual(t, means[0].light, 92.0, "the light keys' success")
}
