package fiberlimit

import (
	"bytes"
	"strconv"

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

func (h header) SetInt(name string, n int64) {
	h.SetCanonical([]byte(name), strconv.AppendInt(make([]byte, 0, 20), n, 10))
}

func (h header) Del(name string) {
	var spellings []string
	h.VisitAll(func(key, _ []byte) {
		if isSpelling(key, name) {
			spellings = append(spellings, string(key))
		}
	})
	for _, spelling := range spellings {
		h.ResponseHeader.Del(spelling)
	}
}

func isSpelling(key []byte, name string) bool {
	return len(key) == len(name) && bytes.EqualFold(key, []byte(name))
}
