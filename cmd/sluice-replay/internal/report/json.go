package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// WriteJSON writes the report for programs.
func (r *Report) WriteJSON(w io.Writer) error {
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	var safe []byte // package json passes some of what a terminal would act on
	for _, c := range string(text) {
		if c == '\n' || strconv.IsPrint(c) {
			safe = utf8.AppendRune(safe, c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	_, err = w.Write(append(safe, '\n'))
	return err
}
