package overload

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

var plotFile = flag.String("plot", "", "draw a backend that slows down and recovers into this file")

// line is a protection's figures and size in each second.
type line struct {
	name, stroke string
	figures      []Figures
	slots        []int
}

func drawLine(t *testing.T, s Scenario, name, stroke string, cfg core.GateConfig) line {
	l := line{name: name, stroke: stroke}
	log := simulate(t, s, Protection{Wrap: func(h http.Handler) http.Handler {
		gate := core.MustNewGate(cfg)
		for at := time.Second / 2; at < s.length; at += time.Second {
			time.AfterFunc(at, func() { l.slots = append(l.slots, gate.Stats().Slots) })
		}
		return byAccount(gate, h)
	}})
	for at := time.Duration(0); at < s.length; at += time.Second {
		l.figures = append(l.figures, log.between(at, at+time.Second))
	}
	return l
}

func TestPlot(t *testing.T) {
	if *plotFile == "" {
		t.Skip("no -plot file is given")
	}
	s := service(100, 50*ms, second, 1.2, slower(5))
	require.NoError(t, os.WriteFile(*plotFile, []byte(plot(s, []line{
		drawLine(t, s, "Slots: 16", `stroke="#999" stroke-width="3"`, core.GateConfig{Slots: 16}),
		drawLine(t, s, "Slots: 500", `stroke="#c2410c" stroke-width="2" stroke-dasharray="5 4"`, core.GateConfig{Slots: 500}),
		drawLine(t, s, "Slots: 16, Target: 333 ms", `stroke="#1c6fb8" stroke-width="3" stroke-opacity=".8"`, core.GateConfig{Slots: 16, Target: s.patience / 3}),
	})), 0o666))
}

func plot(s Scenario, lines []line) string {
	const height = 130
	x := func(progress float64) float64 { return 60 + 680*progress }
	var svg strings.Builder
	svg.WriteString(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 430" font-family="sans-serif" font-size="13" fill="#222">
<title>A backend slows down and recovers, behind two fixed gates and one that sizes itself</title>
<rect width="100%" height="100%" rx="6" fill="#fff"/>
`)
	for i, l := range lines {
		fmt.Fprintf(&svg, "<path d=\"M%d 20h28\" %s/><text x=\"%d\" y=\"24\">%s</text>\n", 60+140*i, l.stroke, 96+140*i, l.name)
	}
	for i, panel := range []struct {
		title string
		top   float64
		read  func(l line, second int) float64
	}{
		{"Useful replies a second", 2000, func(l line, second int) float64 { return l.figures[second].useful }},
		{"Slots", 800, func(l line, second int) float64 { return float64(l.slots[second]) }},
	} {
		base := 200 + 190*float64(i)
		y := func(value float64) float64 { return base - height*value/panel.top }
		fmt.Fprintf(&svg, "<text x=\"60\" y=\"%.0f\" font-weight=\"bold\">%s</text>\n", y(panel.top)-12, panel.title)
		fmt.Fprintf(&svg, "<rect x=\"%.0f\" y=\"%.0f\" width=\"%.0f\" height=\"%d\" fill=\"#fdf3e1\"/>\n", x(slowsDown), y(panel.top), x(recovers)-x(slowsDown), height)
		for _, value := range []float64{0, panel.top / 2, panel.top} {
			fmt.Fprintf(&svg, "<path d=\"M60 %.0fH740\" stroke=\"#ddd\"/><text x=\"52\" y=\"%.0f\" text-anchor=\"end\">%.0f</text>\n", y(value), y(value)+4, value)
		}
		for _, l := range lines {
			svg.WriteString(`<polyline fill="none" stroke-linejoin="round" points="`)
			for second := range l.figures {
				fmt.Fprintf(&svg, "%.0f,%.0f ", x((float64(second)+0.5)/s.length.Seconds()), y(panel.read(l, second)))
			}
			fmt.Fprintf(&svg, "\" %s/>\n", l.stroke)
		}
	}
	fmt.Fprintf(&svg, "<text x=\"%.0f\" y=\"92\" text-anchor=\"middle\">the backend is five times slower</text>\n", x((slowsDown+recovers)/2))
	for at := time.Duration(0); at <= s.length; at += 3 * time.Second {
		fmt.Fprintf(&svg, "<text x=\"%.0f\" y=\"412\" text-anchor=\"middle\">%.0f s</text>\n", x(at.Seconds()/s.length.Seconds()), at.Seconds())
	}
	return svg.String() + "</svg>\n"
}
