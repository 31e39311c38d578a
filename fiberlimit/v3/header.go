package fiberlimit

import (
	"strconv"

	"github.com/valyala/fasthttp"
)

// header is the reply's header. Names come in canonical form, so it avoids the
// calls that would normalise them again.
type header struct{ *fasthttp.ResponseHeader }

func (h header) Get(name string) (lines string) {
	for key, line := range h.All() {
		switch {
		case string(key) != name:
		case lines == "":
			lines = string(line)
		default:
			lines += ", " + string(line)
		}
	}
	return lines
}

func (h header) Set(name, value string) { h.SetCanonical([]byte(name), []byte(value)) }

func (h header) SetInt(name string, n int64) {
	h.SetCanonical([]byte(name), strconv.AppendInt(make([]byte, 0, 20), n, 10))
}
