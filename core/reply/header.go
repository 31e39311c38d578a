package reply

import (
	"net/http"
	"strconv"
)

// Header is a reply's header in any framework; [http.Header] is one. Names are
// passed in canonical form. Except in an http.Header, Get must join a name's lines
// with ", ". Two more methods are used if it has them, for speed:
//
//	SetInt(name string, n int64)          // sets a number, which is never negative
//	DelFunc(match func(name []byte) bool) // deletes every name that matches
type Header interface {
	Get(name string) string
	Set(name, value string)
	Del(name string)
}

// set writes up to four numbers.
func set(to Header, names []string, numbers ...int64) {
	switch h := to.(type) {
	case http.Header:
		setLines(h, names, numbers)
	case interface{ SetInt(string, int64) }:
		for i, name := range names {
			h.SetInt(name, max(numbers[i], 0))
		}
	default:
		for i, name := range names {
			h.Set(name, strconv.FormatInt(max(numbers[i], 0), 10))
		}
	}
}

// setLines makes two allocations: one string holds all the digits, and one array all the lines.
func setLines(h http.Header, names []string, numbers []int64) {
	// The digits are written backwards, in place. strconv would take a tenth of a request.
	var buf [4 * 20]byte
	var fromEnd [5]int // where each number starts
	at := len(buf)
	for i := len(numbers) - 1; i >= 0; i-- {
		n := uint64(max(numbers[i], 0))
		for ; n >= 10; n /= 10 {
			at--
			buf[at] = '0' + byte(n%10)
		}
		at--
		buf[at], fromEnd[i] = '0'+byte(n), len(buf)-at
	}
	digits, lines := string(buf[at:]), make([]string, len(names))
	for i, name := range names {
		lines[i] = digits[len(digits)-fromEnd[i] : len(digits)-fromEnd[i+1]]
		h[name] = lines[i : i+1 : i+1] // capped, so that Add cannot reach a neighbour
	}
}
