package accesslog

import (
	"slices"
	"strings"
)

// columns finds the client among the fields that come before the time in the Common format.
//
// nginx is often set to log the site's name before the client, and lighttpd logs it after.
// A request for the server's bare address has an address in both places, so only the file's
// other lines can tell which is the client.
type columns struct {
	site      int // which of the first two has the site's name, if knowsSite
	knowsSite bool

	twoAddresses int    // lines whose client was a guess among several
	guesses      [2]int // how many of those guesses fell on each of the first two
}

// client returns the address, wherever it stands, and of several the last before ident and
// user. Without one, it returns the field that stands where the Common format has the client.
// hasOther says that the line has an address between its time and its request.
func (c *columns) client(head string, hasOther bool) string {
	if first, rest, _ := strings.Cut(head, " "); rest == "- - " && !hasOther {
		return first
	}
	fields := strings.Fields(strings.ReplaceAll(head, ", ", ",")) // a list of hops is one field
	if len(fields) == 0 {
		return ""
	}
	user := len(fields) - 1
	if user >= 2 && fields[user-1] == "-" {
		fields = fields[:user] // Clients choose their user's name, and may choose an address.
	}
	isLong := user >= 3 && fields[1] != "-" // something comes before client, ident and user
	chosen := slices.IndexFunc(fields, endsInAddress)
	switch {
	case chosen < 0 && isLong:
		return fields[1]
	case chosen < 0:
		return fields[0]
	case chosen > 1 || len(fields) == 1:
	case isSite(fields[1-chosen]), fields[0] == "-": // A request may name no host.
		c.site, c.knowsSite = 1-chosen, true
	case c.knowsSite && chosen == 0 && endsInAddress(fields[1]):
		return fields[1-c.site]
	}
	for i := chosen + 1; i < len(fields); i++ {
		if other := strings.Trim(fields[i], "()[]"); endsInAddress(other) && other != fields[chosen] {
			if hasOther = true; isLong && i < user-1 && fields[i][0] != '(' {
				chosen = i
			}
		}
	}
	if hasOther {
		if c.twoAddresses++; chosen < len(c.guesses) {
			c.guesses[chosen]++
		}
	}
	return fields[chosen]
}

// wrongGuesses returns how many lines were counted against the site before its column was known.
func (c *columns) wrongGuesses() int {
	if !c.knowsSite {
		return 0
	}
	return c.guesses[c.site]
}

func isSite(field string) bool {
	name, _, _ := strings.Cut(field, ":") // It may have a port.
	return IsHostName(name)
}

func endsInAddress(list string) bool {
	_, last := cutLastHop(list)
	return isAddress(last)
}

// hasAddress reports whether any field is an address, or a list that ends in one. It does not
// look at the words within quotes, where a request or a user agent may mention one.
func hasAddress(fields string) bool {
	for fields != "" {
		var bare, quoted string
		bare, fields, _ = strings.Cut(fields, `"`)
		for word := range strings.FieldsFuncSeq(bare, partsFields) {
			if isAddress(word) {
				return true
			}
		}
		if quoted, fields, _ = cutQuoted(fields); !strings.Contains(quoted, "/") && endsInAddress(quoted) {
			return true
		}
	}
	return false
}

func partsFields(c rune) bool {
	switch c {
	case ' ', '\t', ',', ';', '|', '=', '(', ')':
		return true
	}
	return false
}
