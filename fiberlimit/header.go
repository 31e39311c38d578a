package fiberlimit

import (
	"bytes"

	"github.com/valyala/fasthttp"
)

// header is the reply's header.
type header struct{ *fasthttp.ResponseHeader }

func (h header) Get(name string) string {
	lines := h.PeekAll(name)
	if len(lines) == 0 {
		return ""
	}
	return string(bytes.Join(lines, []byte(", ")))
}

// Set spares the name, which is canonical, from being normalised again.
func (h header) Set(name, value string) { h.SetCanonical([]byte(name), []byte(value)) }
