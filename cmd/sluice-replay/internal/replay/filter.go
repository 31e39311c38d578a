package replay

import (
	"net/url"
	"slices"
	"strings"
)

// Filter chooses requests by their paths.
type Filter struct {
	Prefix  string   // only paths that begin with this
	Exclude []string // no paths that match one of these, as [Pattern] gives them
}

// Pattern spells out a pattern as people type it, so that it describes a whole path. In
// the result, * stands for any text.
func Pattern(typed string) string {
	switch {
	case strings.HasPrefix(typed, ".") && !strings.Contains(typed, "/"): // .css
		return "*" + typed
	case !strings.HasPrefix(typed, "/") && !strings.HasPrefix(typed, "*"): // static/, or favicon.ico
		typed = "*/" + typed
	}
	if strings.HasSuffix(typed, "/") || !strings.Contains(typed, "*") {
		return typed + "*"
	}
	return typed
}

func (f *Filter) includes(target, path string) bool {
	return strings.HasPrefix(path, f.Prefix) || strings.HasPrefix(target, f.Prefix)
}

// excludes also drops the patterns that match from unmatched.
func (f *Filter) excludes(path string, unmatched *[]string) bool {
	fits := func(pattern string) bool { return matches(pattern, path) }
	if !slices.ContainsFunc(f.Exclude, fits) {
		return false
	}
	*unmatched = slices.DeleteFunc(*unmatched, fits)
	return true
}

func matches(pattern, path string) bool {
	part, pattern, more := strings.Cut(pattern, "*")
	path, ok := strings.CutPrefix(path, part)
	if !more {
		return ok && path == ""
	}
	for ok {
		if part, pattern, more = strings.Cut(pattern, "*"); !more {
			return strings.HasSuffix(path, part)
		}
		_, path, ok = strings.Cut(path, part)
	}
	return false
}

// pathOf returns a target's decoded path. The query goes, since it may hold secrets.
func pathOf(target string) string {
	path, _, _ := strings.Cut(target, "?")
	if _, rest, absolute := strings.Cut(path, "://"); absolute && path[0] != '/' {
		if path = "/"; strings.Contains(rest, "/") {
			path = rest[strings.IndexByte(rest, '/'):]
		}
	}
	if !strings.Contains(path, "%") {
		return path
	}
	if decoded, err := url.PathUnescape(path); err == nil {
		return decoded
	}
	return path
}

// assetPatterns are the files that a browser fetches by itself, with each page.
var assetPatterns = [...]string{
	"", "*.css", "*.js", "*.mjs", "*.map", "*.png", "*.jpg", "*.jpeg", "*.gif", "*.svg", "*.webp", "*.avif", "*.ico",
	"*.woff", "*.woff2", "*.ttf", "*.otf", "*.eot",
}

// assetOf returns an index into assetPatterns.
func assetOf(path string) uint32 {
	if dot := strings.LastIndexByte(path, '.'); dot >= 0 {
		for i, pattern := range assetPatterns[1:] {
			if path[dot:] == pattern[1:] {
				return uint32(i + 1)
			}
		}
	}
	return 0
}
