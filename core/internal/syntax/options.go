package syntax

import "strings"

// SplitOptions cuts text at its spaces, except those in "burst = 5", "per member",
// "ban=1 hour 30 min" and "from=2026-01-31 09:30".
func SplitOptions(text string) (options []string) {
	last := ""
	for word := range strings.FieldsSeq(strings.NewReplacer(" = ", "=", " =", "=", "= ", "=").Replace(text)) {
		switch {
		case last == "per",
			strings.HasPrefix(last, "ban=") && (isDigit(last[len(last)-1]) || continuesPeriod(word)),
			strings.HasPrefix(last, "from=") && continuesAnchor(word):
			options[len(options)-1] += " " + word
		default:
			options = append(options, word)
		}
		last = strings.ToLower(options[len(options)-1])
	}
	return options
}

func continuesPeriod(word string) bool {
	_, notUnit := parseUnit(strings.ToLower(word), word)
	return notUnit == nil || isDigit(word[0])
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// continuesAnchor reports whether word is no option, and so belongs to "from=2026-01-31 09:30 UTC".
func continuesAnchor(word string) bool {
	word = strings.ToLower(word)
	return !strings.Contains(word, "=") && word != "shadow" && !strings.HasPrefix(word, "per")
}
