package adapter

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/core/reply"
)

// cachingHeaders returns the names of the headers that speak to caches. CDNs and nginx heed the others before Cache-Control.
func cachingHeaders() [6]string {
	return [...]string{"Cache-Control", "Expires", "Cdn-Cache-Control", "Cloudflare-Cdn-Cache-Control", "Surrogate-Control", "X-Accel-Expires"}
}

// forbidCaching undoes what outer middleware has told caches, or one of them could serve this
// client's refusal to everybody. Floods come this way, so it looks through the header only once, if it can.
func forbidCaching(h reply.Header) {
	names := cachingHeaders()
	switch h := h.(type) {
	case http.Header:
		maps.DeleteFunc(h, func(name string, _ []string) bool { return slices.Contains(names[:], name) })
		h["Cache-Control"] = []string{"no-store"}
		return
	case interface{ DelFunc(func(name []byte) bool) }:
		h.DelFunc(isCachingHeader)
	default:
		for _, name := range names {
			if h.Get(name) != "" {
				h.Del(name)
			}
		}
	}
	h.Set("Cache-Control", "no-store")
}

func isCachingHeader(name []byte) bool {
	for _, known := range cachingHeaders() {
		if len(name) == len(known) && strings.EqualFold(string(name), known) {
			return true
		}
	}
	return false
}
