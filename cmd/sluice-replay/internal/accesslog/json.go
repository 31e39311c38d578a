package accesslog

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"github.com/tidwall/gjson"
)

// jsonFields lists the fields that Caddy, Traefik, Cloudflare, nginx, Echo, Google Cloud,
// Envoy and Envoy Gateway have for each role. Of two in one line, the earlier here wins.
func jsonFields() map[role][]string {
	return map[role][]string{
		client:     {"request.client_ip"},
		peer:       {"request.remote_ip", "ClientHost", "ClientIP", "remote_addr", "remote_ip", "httpRequest.remoteIp"},
		connection: {"ClientAddr"},
		downstream: {"downstream_remote_address"},
		forwarded:  {"request.headers.X-Forwarded-For", "request_X-Forwarded-For", "http_x_forwarded_for", "x_forwarded_for"},
		header:     {"x-forwarded-for", "X-Forwarded-For"},
		when:       {"ts", "StartUTC", "EdgeStartTimestamp", "msec", "time_iso8601", "time_local", "time", "timestamp", "@timestamp", "start_time"},
		target: {
			"request.uri", "RequestPath", "ClientRequestURI", "ClientRequestPath", "request_uri", "request", "uri",
			"x-envoy-origin-path", "x-envoy-original-path", "path", ":path", "url", "httpRequest.requestUrl",
		},
		agent: {
			"request.headers.User-Agent", "request_User-Agent", "ClientRequestUserAgent", "http_user_agent", "user_agent",
			"user-agent", "User-Agent", "httpRequest.userAgent",
		},
		logger: {"logger"},
	}
}

// jsonNode is jsonFields as a tree, so that one pass over a line finds them all.
type jsonNode struct {
	role     role
	rank     int // 0 for an object that only leads to fields; the higher wins
	children map[string]*jsonNode
}

func newJSONTree() *jsonNode {
	root := &jsonNode{children: map[string]*jsonNode{}}
	for role, paths := range jsonFields() {
		for i, path := range paths {
			node := root
			for name := range strings.SplitSeq(path, ".") {
				if node.children[name] == nil {
					node.children[name] = &jsonNode{children: map[string]*jsonNode{}}
				}
				node = node.children[name]
			}
			node.role, node.rank = role, len(paths)-i
		}
	}
	return root
}

func (n *jsonNode) collect(object gjson.Result, line string, found *values, ranks *[roles]int) {
	object.ForEach(func(name, value gjson.Result) bool {
		switch child := n.children[name.Str]; {
		case child == nil:
		case value.IsObject():
			child.collect(value, line, found, ranks)
		case child.rank > ranks[child.role]:
			if text := textOf(value, line); text != "" {
				found[child.role], ranks[child.role] = text, child.rank
			}
		}
		return true
	})
}

// textOf returns "" for a value that is absent, or that the end of the line may have cut short.
func textOf(value gjson.Result, line string) string {
	switch {
	case value.IsArray(): // the lines of a header, as Caddy logs them
		var lines []byte
		value.ForEach(func(_, element gjson.Result) bool {
			lines = append(append(lines, element.Str...), ", "...)
			return true
		})
		return strings.TrimSuffix(string(lines), ", ")
	case value.Type == gjson.Number && !strings.HasSuffix(line, value.Raw):
		return value.Raw
	case value.Type == gjson.String && value.Str != "-" && len(value.Raw) > 1 && strings.HasSuffix(value.Raw, `"`):
		return value.Str
	}
	return ""
}

// named returns a field that the user has named. A dot is nesting, or part of the name.
func named(line, name string) string {
	escaped := gjson.Escape(name)
	nested := strings.ReplaceAll(escaped, `\.`, ".")
	value := gjson.Get(line, nested)
	if value.IsArray() {
		value = value.Get("0")
	}
	if text := textOf(value, line); text != "" {
		return text
	}
	return textOf(gjson.Get(line, escaped), line)
}

var (
	errNotAccessLog = errors.New("it is from another of Caddy's logs than the access log")
	errNoClient     = errors.New("it has no known field for the client, such as remote_addr or remote_ip: name yours with --key-field")
)

// otherOutput marks the error of a line that is sound, and does not seem to be about a request.
type otherOutput struct{ error }

// readJSON also reads Caddy's console form, which is a time, a few words and then JSON.
func (p *parser) readJSON(line string) (found values, at stamp, err error) {
	var head string
	if !strings.HasPrefix(line, "{") {
		before, _, _ := strings.Cut(line, "{")
		if before == line || !strings.Contains(before, "http.log.access") {
			return found, at, errOtherFormat
		}
		// The time ends at a tab, at the level (DEBUG, INFO, WARN, ERROR) or, failing those, at "http".
		head, line = strings.TrimSpace(before[:strings.IndexAny(before, "\tDIWEdiwh")]), line[len(before):]
	}
	p.jsonTree.collect(gjson.Parse(line), line, &found, new([roles]int))
	if strings.HasPrefix(found[logger], "http.") && !strings.HasPrefix(found[logger], "http.log.access") {
		return found, at, otherOutput{errNotAccessLog}
	}
	if strings.Contains(found[target], " ") && !strings.HasPrefix(found[target], "/") {
		found[target] = targetOf(found[target])
	}
	if p.opts.KeyField != "" {
		found[key] = named(line, p.opts.KeyField)
	} else if cmp.Or(found[client], found[peer], found[connection], found[downstream], found[forwarded]) == "" {
		if found[target] == "" && json.Valid([]byte(line)) { // gjson.Valid has no bound on its depth
			return found, at, otherOutput{errNoClient}
		}
		return found, at, errNoClient
	}
	found[forwarded] = cmp.Or(found[forwarded], found[header])
	if p.opts.TimeField != "" {
		if found[when] = named(line, p.opts.TimeField); found[when] == "" {
			return found, at, noField(p.opts.TimeField)
		}
	}
	text := cmp.Or(found[when], head)
	if text == "" {
		return found, at, errors.New("it has no known field for the time, such as time or ts: name yours with --time-field")
	}
	at, ok := p.stamps.parse(text, "")
	if !ok {
		return found, at, errBadTime
	}
	if found[target] == "" {
		p.pathlessJSON++
	}
	return found, at, nil
}
