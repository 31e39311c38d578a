package headers

import (
	"slices"
	"strings"
)

// The two lists of draft-ietf-httpapi-ratelimit-headers, in which limiters' items add up.
const (
	Policy    = "Ratelimit-Policy"
	RateLimit = "Ratelimit"
)

// Items returns those items of the Policy or RateLimit list that can stand beside ours: each
// has a name, and the number that its list requires. Earlier drafts sent "100;w=60" or
// "limit=100, remaining=50", and one such item can make a client ignore the whole list.
func Items(h Header, list string) []string {
	required := []string{"q"}
	if list == RateLimit {
		required = []string{"a", "r"} // r was its name until draft 12
	}
	var items []string
	for _, item := range split(Get(h, list), ',') {
		if item = strings.Trim(item, " \t"); fits(item, required) {
			items = append(items, item)
		}
	}
	return items
}

// SetItems makes items the whole of a list.
func SetItems(h Header, list string, items []string) { Replace(h, list, strings.Join(items, ", ")) }

// HasName reports whether an item has that name, in any letter case.
func HasName(items []string, name string) bool {
	return slices.ContainsFunc(items, func(item string) bool {
		own, _, _ := strings.Cut(item, ";")
		return strings.EqualFold(strings.Trim(own, `"`), name)
	})
}

// The syntax of Structured Fields, from RFC 9651.
const (
	digits  = "0123456789"
	lower   = "abcdefghijklmnopqrstuvwxyz"
	letters = lower + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// fits reports whether item is well formed, and has a name and one of the required numbers.
func fits(item string, required []string) (found bool) {
	parts := split(item, ';')
	if len(parts) == 0 || !isText(parts[0]) {
		return false
	}
	for _, parameter := range parts[1:] {
		key, value, hasValue := strings.Cut(parameter, "=")
		if !isWord(key, lower+"*", lower+digits+"_-.*") || hasValue && !isValue(value) {
			return false
		}
		if slices.Contains(required, key) {
			if found = isDigits(value, 15); !found {
				return false
			}
		}
	}
	return found
}

// isValue knows the types that the draft's parameters and their likes have: text, numbers, bytes and booleans.
func isValue(s string) bool {
	if whole, fraction, isDecimal := strings.Cut(strings.TrimPrefix(s, "-"), "."); isDigits(whole, 15) {
		return !isDecimal || len(whole) <= 12 && isDigits(fraction, 3)
	}
	if bytes, ok := between(s, ':'); ok {
		return len(bytes)%4 == 0 && strings.Trim(strings.TrimSuffix(strings.TrimSuffix(bytes, "="), "="), letters+digits+"+/") == ""
	}
	return s == "?0" || s == "?1" || isText(s)
}

// isText reports whether s is a String or a Token.
func isText(s string) bool {
	text, quoted := between(s, '"')
	if !quoted {
		return isWord(s, letters+"*", letters+digits+"!#$%&'*+-.^_`|~:/")
	}
	text = strings.ReplaceAll(strings.ReplaceAll(text, `\\`, ""), `\"`, "")
	return !strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '~' || c == '"' || c == '\\' })
}

func isDigits(s string, most int) bool { return len(s) <= most && isWord(s, digits, digits) }

// isWord reports whether s is one of the characters in first, followed by any of those in rest.
func isWord(s, first, rest string) bool {
	if s == "" || strings.IndexByte(first, s[0]) < 0 {
		return false
	}
	return !strings.ContainsFunc(s[1:], func(c rune) bool { return !strings.ContainsRune(rest, c) })
}

func between(s string, mark byte) (inner string, ok bool) {
	if len(s) < 2 || s[0] != mark || s[len(s)-1] != mark {
		return "", false
	}
	return s[1 : len(s)-1], true
}

// split cuts s at each separator that is not in quotes, and drops the spaces after it.
func split(s string, separator byte) (parts []string) {
	if s == "" {
		return nil
	}
	start, quoted := 0, false
	for i := 0; i < len(s); i++ {
		switch {
		case quoted && s[i] == '\\':
			i++
		case s[i] == '"':
			quoted = !quoted
		case s[i] == separator && !quoted:
			parts, start = append(parts, strings.TrimLeft(s[start:i], " ")), i+1
		}
	}
	return append(parts, strings.TrimLeft(s[start:], " "))
}
