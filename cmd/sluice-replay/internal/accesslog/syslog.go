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
// The time has many forms and languages, and the host may be absent, so a header is known
// by what it cannot hold: anything that shows that a request's own line has begun. Text
// that a client chose comes after such a sign, so it cannot pass for a header.
func (l *layer) cutTag() bool {
	if len(l.text) > len("2006/01/") && l.text[4] == '/' && l.text[7] == '/' { // a message of Go's log package
		return false
	}
	const maxWords = 8
	rest := l.text
	for words := range maxWords {
		word, after, _ := strings.Cut(rest, " ")
		if word == "" || word == "-" || words > 0 && word[0] == '/' || hasMarkOfRequest(word) {
			return false
		}
		if tag, isTag := strings.CutSuffix(word, ":"); isTag {
			if tag == "unix" || strings.HasSuffix(tag, ":") { // these are clients
				return false
			}
			if program, _, hasPID := strings.Cut(tag, "["); hasPID || words > 0 { // a lone word may be a level
				l.service = cmp.Or(l.service, program)
			}
			l.header, l.text = cmp.Or(l.header, l.text[:len(l.text)-len(rest)]), after
			return true
		}
		rest = trimSpaces(after)
	}
	return false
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
