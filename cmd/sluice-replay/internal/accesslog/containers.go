package accesslog

import (
	"strings"

	"github.com/tidwall/gjson"
)

// cutDocker reads a line of Docker's json-file driver.
func (l *layer) cutDocker() bool {
	if !strings.HasPrefix(l.text, `{"log"`) && !strings.HasPrefix(l.text, `{"stream"`) {
		return false
	}
	fields := gjson.GetMany(l.text, "log", "stream", "time")
	if fields[0].Type != gjson.String || !strings.HasPrefix(fields[1].Str, "std") {
		return false
	}
	text, whole := strings.CutSuffix(fields[0].Str, "\n")
	l.text, l.source, l.stamp, l.piece = text, fields[1].Str, fields[2].Str, final
	const dockersBuffer = 16 << 10 // a shorter piece without a line break is the last that a program wrote
	if !whole && len(text) >= dockersBuffer/2 {
		l.piece = partial
	}
	return true
}

// cutCompose takes off the "api-1 | " of docker compose logs.
func (l *layer) cutCompose() bool {
	name, rest, _ := strings.Cut(l.text, " ")
	rest, piped := strings.CutPrefix(trimSpaces(rest), "|")
	if !piped || !isContainerName(name) {
		return false
	}
	l.text, l.source, l.service = rest, name, strings.TrimRight(name, digits+"-_")
	return true
}

func isContainerName(s string) bool {
	return strings.Trim(s, digits+".") != "" && strings.Trim(strings.ToLower(s), "abcdefghijklmnopqrstuvwxyz"+digits+"_.-@") == ""
}

// cutPod takes off the "[pod/api-5d8/app] " of kubectl logs --prefix.
func (l *layer) cutPod() bool {
	if !strings.HasPrefix(l.text, "[pod/") {
		return false
	}
	l.source, l.text, _ = strings.Cut(l.text, " ")
	return true
}

// cutTimestamp takes off a time in ISO 8601, as "logs --timestamps", rsyslog and
// journalctl's short-iso write it, and the "stdout F " that CRI puts after it.
func (l *layer) cutTimestamp() bool {
	if len(l.text) < len("2006-01-02T15:04:05Z") || l.text[4] != '-' || l.text[10] != 'T' {
		return false
	}
	l.stamp, l.text, _ = strings.Cut(l.text, " ")
	if stream, tagged, _ := strings.Cut(l.text, " "); stream == "stdout" || stream == "stderr" {
		tag, text, _ := strings.Cut(tagged, " ")
		if l.text, l.source, l.piece = text, stream, final; tag == "P" {
			l.piece = partial
		}
	}
	return true
}
