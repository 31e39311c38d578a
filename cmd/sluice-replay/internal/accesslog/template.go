package accesslog

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// template reads lines of a format in nginx's notation. A variable runs up to the text
// that follows it, and a space stands for any number of spaces and tabs. A line may go
// on after the format ends, and may be cut short once it has said who and when, and has
// reached its request.
type template struct {
	start    string
	vars     []variable
	required int // how many of them must be whole
}

type variable struct {
	role     role
	isKey    bool
	layout   string // of a time; "" for any
	words    int    // how many it has at least
	isList   bool   // its words go on for as long as they end in a comma
	isNumber bool
	after    string // the text that follows it
}

// role is what a variable says of a request.
type role int

const (
	skipped role = iota
	logger       // which of Caddy's logs the line is from
	peer
	peerWithPort
	connection // Traefik's ClientAddr
	downstream // Envoy's DOWNSTREAM_REMOTE_ADDRESS
	header     // X-Forwarded-For under its own name in JSON, which counts only beside a field for the peer
	forwarded
	client
	requestLine
	target
	agent
	date
	when
	key
	roles
)

// values holds a line's text for each role.
type values [roles]string

// known returns the variable that nginx has under a name.
func known(name string) variable {
	switch name {
	case "remote_addr":
		return variable{role: peer, isList: true}
	case "http_x_forwarded_for":
		return variable{role: forwarded, isList: true}
	case "time_local":
		return variable{role: when, layout: commonTime, words: 2}
	case "time_iso8601", "msec":
		return variable{role: when}
	case "request":
		return variable{role: requestLine, words: 3}
	case "request_uri":
		return variable{role: target}
	case "http_user_agent":
		return variable{role: agent}
	}
	return variable{isList: strings.HasPrefix(name, "upstream_") || name == "proxy_add_x_forwarded_for"}
}

var variableSyntax = regexp.MustCompile(`\$(\w+|\{[^}]+\})`)

// newTemplate compiles a format. lookup says what each of its variables is.
func newTemplate(format string, opts Options, lookup func(name string) variable) (*template, error) {
	format = strings.Join(strings.Fields(format), " ")
	texts := variableSyntax.Split(format, -1)
	t := &template{start: texts[0]}
	for i, match := range variableSyntax.FindAllStringSubmatch(format, -1) {
		name := strings.Trim(match[1], "{}")
		v := lookup(name)
		v.isKey, v.after = name == strings.TrimPrefix(opts.KeyField, "$"), texts[i+1]
		if named := strings.TrimPrefix(opts.TimeField, "$"); named == name && v.role != when {
			v.role = when
		} else if named != "" && named != name && v.role == when {
			v.role = skipped
		}
		if last := len(t.vars) - 1; last >= 0 && t.vars[last].after == "" {
			// Nothing parts the two, as in $uri$is_args$args, so they are read as one.
			if !t.vars[last].isUnused() || !v.isUnused() && (v.isKey || v.role != target) {
				return nil, fmt.Errorf("nothing parts $%s from the variable before it", name)
			}
			t.vars = t.vars[:last]
		}
		t.vars = append(t.vars, v)
		namesClient := v.isKey || v.role == peer || v.role == peerWithPort || v.role == forwarded && !t.has(peer, peerWithPort)
		switch {
		case namesClient, v.role == date, v.role == when:
			t.required = len(t.vars)
		case v.role == requestLine:
			t.required = len(t.vars) - 1
		}
	}
	switch {
	case opts.KeyField != "" && !slices.ContainsFunc(t.vars, func(v variable) bool { return v.isKey }):
		return nil, noField(opts.KeyField)
	case opts.KeyField == "" && !t.has(peer, peerWithPort, forwarded):
		return nil, errors.New("it has neither $remote_addr nor $http_x_forwarded_for: name the client's variable with --key-field")
	case !t.has(when):
		return nil, errors.New("it has none of $time_local, $time_iso8601 and $msec: name the time's variable with --time-field")
	}
	return t, nil
}

func (v *variable) isUnused() bool { return v.role == skipped && !v.isKey }

func (t *template) has(roles ...role) bool {
	return slices.ContainsFunc(t.vars, func(v variable) bool { return slices.Contains(roles, v.role) })
}

// read returns a line's values, the layout of its time, and how many variables it has whole.
func (t *template) read(line string) (found values, layout string, whole int) {
	line, ok := cutText(line, t.start)
	if !ok {
		return found, "", 0
	}
	for i := range t.vars {
		v := &t.vars[i]
		var value string
		if value, line, ok = v.cut(line); !ok || v.isNumber && !isNumber(value) && value != "-" {
			return found, layout, i
		}
		if found[v.role] = value; v.isKey {
			found[key] = value
		}
		if v.role == when {
			layout = v.layout
		}
	}
	return found, layout, len(t.vars)
}

// cut takes the variable's value, and the text after it, from the start of s.
func (v *variable) cut(s string) (value, rest string, ok bool) {
	// A Go logger quotes a value that has spaces, which may be made to look like more fields.
	if strings.HasPrefix(s, `"`) && !strings.HasPrefix(v.after, `"`) && v.role != skipped {
		if value, rest, ok = cutQuoted(s[1:]); ok {
			rest, ok = cutText(rest, v.after)
			return value, rest, ok
		}
	}
	if v.after == "" && (v.role == agent || v.isKey) { // these may have spaces
		return s, "", true
	}
	byWords := v.after == " " || v.after == ""
	for i, words := 0, 1; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\':
			i++
		case !byWords:
			if c == v.after[0] || isSpace(c) {
				if rest, ok = cutText(s[i:], v.after); ok {
					return strings.TrimSpace(s[:i]), rest, true
				}
				// The rest of a run of spaces would fail too, and take time in the square of its length.
				for isSpace(c) && i+1 < len(s) && isSpace(s[i+1]) {
					i++
				}
			}
		case !isSpace(c), v.isList && i > 0 && s[i-1] == ',':
			continue // the value goes on
		case words < v.words && s[:i] != "-":
			words++
		default:
			return s[:i], trimSpaces(s[i:]), true
		}
	}
	return s, "", byWords && s != ""
}

// cutText takes a format's text from the start of s.
func cutText(s, text string) (rest string, ok bool) {
	for i := range len(text) {
		switch {
		case s == "":
			return "", strings.TrimSpace(text[i:]) == ""
		case text[i] == ' ' && isSpace(s[0]):
			s = trimSpaces(s)
		case text[i] == s[0]:
			s = s[1:]
		default:
			return "", false
		}
	}
	return s, true
}

// cutQuoted cuts s at the quote that closes it.
func cutQuoted(s string) (value, rest string, closed bool) {
	for from := 0; ; {
		i := strings.IndexByte(s[from:], '"')
		if i < 0 {
			return s, "", false
		}
		value, from = s[:from+i], from+i+1
		if backslashes := len(value) - len(strings.TrimRight(value, `\`)); backslashes%2 == 0 {
			return value, s[from:], true
		}
	}
}

const digits = "0123456789"

func isNumber(s string) bool { return s != "" && strings.Trim(s, digits) == "" }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isSpace(c byte) bool { return c == ' ' || c == '\t' }

func cutWord(s string) (word, rest string) {
	for i := range len(s) {
		if isSpace(s[i]) {
			return s[:i], trimSpaces(s[i:])
		}
	}
	return s, ""
}

func trimSpaces(s string) string {
	for s != "" && isSpace(s[0]) {
		s = s[1:]
	}
	return s
}
