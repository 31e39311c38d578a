package keyfuncs

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Join keys by all its parts together, as "a|b", with | and \ in a part escaped
// by \. It has no key if any part has none. It panics on a nil part, or none.
func Join(parts ...Func) Func {
	parts = checked("Join", parts)
	escape := strings.NewReplacer(`\`, `\\`, `|`, `\|`)
	return func(r Request) string {
		keys := make([]string, 0, 4)
		for _, part := range parts {
			key := part(r)
			if key == "" {
				return ""
			}
			keys = append(keys, escape.Replace(key))
		}
		return strings.Join(keys, "|")
	}
}

// FirstOf keys by the first choice that has a key. So that one choice cannot
// spell another's key, the second's begin with "~2:", the third's with "~3:",
// and so on; a first key that itself begins with ~ gets "~1:". It panics on a
// nil choice, or none.
func FirstOf(choices ...Func) Func {
	choices = checked("FirstOf", choices)
	return func(r Request) string {
		for i, choice := range choices {
			switch key := choice(r); {
			case key == "":
			case i == 0 && key[0] != '~':
				return key
			default:
				return "~" + strconv.Itoa(i+1) + ":" + key
			}
		}
		return ""
	}
}

func checked(name string, funcs []Func) []Func {
	if len(funcs) == 0 || slices.ContainsFunc(funcs, func(f Func) bool { return f == nil }) {
		panic(fmt.Errorf("sluice: keyfuncs.%s needs at least one key function, and none may be nil", name))
	}
	return slices.Clone(funcs)
}
