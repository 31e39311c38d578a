package overload

import (
	"fmt"
	"strings"
	"time"
)

// plot draws two figures for each second of a run, with a line for each of the first four Protections.
func plot(logs []Log) string {
	const height = 130
	x := func(at time.Duration) float64 { return 60 + 680*float64(at)/float64(length) }
	strokes := []string{
		`stroke="#999" stroke-width="6"`, `stroke="#c2410c" stroke-width="2"`,
		`stroke="#222" stroke-width="2" stroke-dasharray="5 4"`, `stroke="#1c6fb8" stroke-width="3" stroke-opacity=".8"`,
	}

	var svg strings.Builder
	svg.WriteString(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 430" font-family="sans-serif" font-size="13" fill="#222">
<title>A backend slows down, under four kinds of protection</title>
<rect width="100%" height="100%" rx="6" fill="#fff"/>
`)
	for i, left := range []int{60, 215, 355, 560} {
		fmt.Fprintf(&svg, "<path d=\"M%d 20h28\" %s/><text x=\"%d\" y=\"24\">%s</text>\n", left, strokes[i], left+36, Protections()[i].Name)
	}
	for i, panel := range []struct {
		title string
		top   float64
		read  func(Figures) float64
	}{
		{"Useful replies a second", 800, func(f Figures) float64 { return f.useful }},
		{"The light keys' requests that succeed, in percent", 100, func(f Figures) float64 { return f.lightSuccess }},
	} {
		base := 200 + 190*float64(i)
		y := func(value float64) float64 { return base - height*value/panel.top }
		fmt.Fprintf(&svg, "<text x=\"60\" y=\"%.0f\" font-weight=\"bold\">%s</text>\n", y(panel.top)-12, panel.title)
		fmt.Fprintf(&svg, "<rect x=\"%.0f\" y=\"%.0f\" width=\"%.0f\" height=\"%d\" fill=\"#fdf3e1\"/>\n", x(slowsDown), y(panel.top), x(recovers)-x(slowsDown), height)
		for _, value := range []float64{0, panel.top / 2, panel.top} {
			fmt.Fprintf(&svg, "<path d=\"M60 %.0fH740\" stroke=\"#ddd\"/><text x=\"52\" y=\"%.0f\" text-anchor=\"end\">%.0f</text>\n", y(value), y(value)+4, value)
		}
		for j, log := range logs {
			svg.WriteString(`<polyline fill="none" stroke-linejoin="round" points="`)
			for at := time.Duration(0); at < length; at += time.Second {
				fmt.Fprintf(&svg, "%.0f,%.0f ", x(at+time.Second/2), y(panel.read(log.between(at, at+time.Second))))
			}
			fmt.Fprintf(&svg, "\" %s/>\n", strokes[j])
		}
	}
	fmt.Fprintf(&svg, "<text x=\"%.0f\" y=\"92\" text-anchor=\"middle\">the backend is five times slower</text>\n", x((slowsDown+recovers)/2))
	for at := time.Duration(0); at <= length; at += 2 * time.Second {
		fmt.Fprintf(&svg, "<text x=\"%.0f\" y=\"412\" text-anchor=\"middle\">%.0f s</text>\n", x(at), at.Seconds())
	}
	return svg.String() + "</svg>\n"
}
