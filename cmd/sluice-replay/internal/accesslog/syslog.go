package accesslog

import (
	"cmp"
	"strings"
	"time"
)

// cutTag takes off the header of syslog or journalctl: a few words, of which the last
// names the program and ends in a colon.
//
//	Apr 03 10:00:00 web1 api[123]: text
//
// The time has many forms and languages, and the host may be absent. So a header is known by
// its tag's process number or else by its time, and never reaches past a mark of a request's own line.
func (l *layer) cutTag() bool {
	if !strings.Contains(l.text, ": ") && !strings.HasSuffix(l.text, ":") {
		return false // Most lines have no tag, and looking at their words is slow.
	}
	const maxWords = 16 // A relay adds a header of its own.
	rest, hasTime, isPlain := l.text, false, !isGoLog(l.text)
	for words := range maxWords {
		word, after, _ := strings.Cut(rest, " ")
		if word == "" || hasMarkOfRequest(word) {
			return false
		}
		isPlain = isPlain && word != "-" && (words == 0 || word[0] != '/')
		tag, isTag := strings.CutSuffix(word, ":")
		if !isTag || tag == "unix" || strings.HasSuffix(tag, ":") { // The last two are addresses.
			hasTime, rest = hasTime || strings.Count(word, ":") >= 2 && !isAddress(word), trimSpaces(after)
			continue
		}
		program, pid, _ := strings.Cut(tag, "[")
		header, isLone := l.text[:len(l.text)-len(rest)], words == 0
		first, _, _ := strings.Cut(l.text, " ")
		followsStamp := l.stamp != "" && l.source == "" && words == 1 // The time is off already, and the host is left.
		switch {
		case isNumber(strings.TrimSuffix(pid, "]")) && (followsStamp || !isAddress(first)), isPlain && (hasTime || followsStamp):
			l.service = cmp.Or(l.service, program)
		case isLone && !strings.HasPrefix(after, "{"): // It may be a level. Before JSON, it labels other output.
		default:
			return false
		}
		l.header, l.text = cmp.Or(l.header, header), after
		return true
	}
	return false
}

// isGoLog reports whether a line begins as those of Go's log package do, whose message may look like a tag.
func isGoLog(line string) bool {
	return len(line) > len("2006/01/") && line[4] == '/' && line[7] == '/'
}

func hasMarkOfRequest(word string) bool {
	for i := range len(word) {
		if c := word[i]; c == '"' || c == '{' || c == '|' {
			return true
		}
	}
	return false
}

// cutPriority takes off syslog's "<134>", and the header of RFC 5424 if that follows:
//
//	<134>1 2026-04-03T10:00:00Z web1 api 123 - [origin ip="192.0.2.1"] text
func (l *layer) cutPriority() bool {
	priority, rest, closed := strings.Cut(l.text[1:], ">")
	if !closed || !isNumber(priority) {
		return false
	}
	if l.text = rest; strings.HasPrefix(rest, "1 ") {
		var header [6]string // version, time, host, program, process, kind of message
		for i := range header {
			header[i], rest, _ = strings.Cut(rest, " ")
		}
		l.text, l.stamp, l.service = afterStructuredData(rest), header[1], cmp.Or(l.service, header[3])
	}
	return true
}

// afterStructuredData skips a "-", or any number of elements in brackets.
func afterStructuredData(s string) string {
	for open := false; s != ""; s = s[1:] {
		switch c := s[0]; {
		case c == ' ' && !open:
			return s
		case c == '\\' && len(s) > 1:
			s = s[1:]
		case c == '[' || c == ']':
			open = c == '['
		}
	}
	return ""
}

// headerTime reads the time at the start of a header, unless it is in another language
// than English or counts from the machine's start. The traditional form leaves the year at 0.
func headerTime(header string) (time.Time, bool) {
	words := strings.Fields(header)
	if len(words) == 0 {
		return time.Time{}, false
	}
	start := strings.Join(words[:min(len(words), 3)], " ")
	for _, layout := range []string{time.Stamp, "Mon " + time.DateTime} {
		if t, err := time.Parse(layout, start); err == nil {
			return t, true
		}
	}
	t, ok := parseStamp(words[0], "")
	return t.Time, ok && !t.noDate
}
