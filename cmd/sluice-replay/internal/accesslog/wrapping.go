package accesslog

import (
	"strings"

	"github.com/tidwall/gjson"
)

// wrapping is what a container's runtime, or a tool that shows its log, adds to a line.
type wrapping struct {
	wrapped bool
	source  string // the container or stream, where several share a file
	service string // the Compose service: a container's name without its number
	stamp   string // when the runtime got the line
	partial bool   // the line is long, and goes on in the source's next
}

func unwrap(line string) (string, wrapping) {
	if strings.HasPrefix(line, "{") {
		return unwrapDocker(line)
	}
	var w wrapping
	first, rest, _ := strings.Cut(line, " ")
	if after, piped := strings.CutPrefix(trimSpaces(rest), "|"); piped && isContainerName(first) { // Compose
		w.wrapped, w.source, line = true, first, trimSpaces(after)
		w.service = strings.TrimRight(first, "0123456789-_")
	} else if strings.HasPrefix(first, "[pod/") { // kubectl logs --prefix
		w.wrapped, w.source, line = true, first, rest
	}

	// CRI's lines, and those of "logs --timestamps", begin with a time.
	if first, rest, _ = strings.Cut(line, " "); len(first) < len("2006-01-02T15:04:05Z") || first[4] != '-' || first[10] != 'T' {
		return line, w
	}
	w.wrapped, w.stamp = true, first
	stream, tagged, _ := strings.Cut(rest, " ")
	if stream != "stdout" && stream != "stderr" {
		return rest, w
	}
	tag, text, _ := strings.Cut(tagged, " ")
	w.source, w.partial = stream, tag == "P"
	return text, w
}

// unwrapDocker reads a line of Docker's json-file driver.
func unwrapDocker(line string) (string, wrapping) {
	if !strings.HasPrefix(line, `{"log"`) && !strings.HasPrefix(line, `{"stream"`) {
		return line, wrapping{}
	}
	fields := gjson.GetMany(line, "log", "stream", "time")
	if fields[0].Type != gjson.String || !strings.HasPrefix(fields[1].Str, "std") {
		return line, wrapping{}
	}
	text, whole := strings.CutSuffix(fields[0].Str, "\n")
	const dockersBuffer = 16 << 10 // a shorter piece without a line break is the last that a program wrote
	return text, wrapping{wrapped: true, source: fields[1].Str, stamp: fields[2].Str, partial: !whole && len(text) >= dockersBuffer/2}
}

func isContainerName(s string) bool {
	return strings.Trim(s, "0123456789.") != "" && strings.Trim(strings.ToLower(s), "abcdefghijklmnopqrstuvwxyz0123456789_.-") == ""
}

// stripColours removes the escape sequences that a logger writes for a terminal.
func stripColours(line string) string {
	if strings.IndexByte(line, '\x1b') < 0 {
		return line
	}
	var plain strings.Builder
	for more := true; more; {
		var text string
		text, line, more = strings.Cut(line, "\x1b[")
		plain.WriteString(text)
		if line = strings.TrimLeft(line, "0123456789;"); line != "" {
			line = line[1:]
		}
	}
	return plain.String()
}
