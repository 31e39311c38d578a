package fiberlimit

import (
	"bytes"

	"github.com/valyala/fasthttp"
)

// header is the reply's header. Names come in canonical form, so it avoids the
// calls that would normalise them again. Under DisableHeaderNormalizing, others may have
// set the same name in another letter case.
type header struct{ *fasthttp.ResponseHeader }

func (h header) Get(name string) (lines string) {
	h.VisitAll(func(key, line []byte) {
		switch {
		case !isSpelling(key, name):
		case lines == "":
			lines = string(line)
		default:
			lines += ", " + string(line)
		}
	})
	return lines
}

func (h header) Set(name, value string) { h.SetCanonical([]byte(name), []byte(value)) }

// SetInt writes the digits itself, backwards, which is quicker than strconv.
func (h header) SetInt(name string, n int64) {
	var digits [20]byte
	at, rest := len(digits)-1, uint64(n)
	for ; rest >= 10; at, rest = at-1, rest/10 {
		digits[at] = '0' + byte(rest%10)
	}
	digits[at] = '0' + byte(rest)
	h.SetCanonical([]byte(name), digits[at:])
}

func (h header) Del(name string) { h.DelFunc(func(key []byte) bool { return isSpelling(key, name) }) }

func (h header) DelFunc(match func(name []byte) bool) {
	var names []string
	h.VisitAll(func(key, _ []byte) {
		if match(key) {
			names = append(names, string(key))
		}
	})
	for _, name := range names {
		h.ResponseHeader.Del(name)
	}
}

func isSpelling(key []byte, name string) bool {
	return len(key) == len(name) && bytes.EqualFold(key, []byte(name))
}
