package testredis

import (
	"strconv"
	"strings"
	"time"
)

// Scripts returns how many scripts the server has run, and how long they took.
func (s *Server) Scripts() (calls int, took time.Duration, err error) {
	info, err := s.do("info", "commandstats")
	for line := range strings.Lines(info) {
		if !strings.HasPrefix(line, "cmdstat_eval") {
			continue
		}
		_, fields, _ := strings.Cut(line, ":")
		for field := range strings.SplitSeq(fields, ",") {
			name, value, _ := strings.Cut(field, "=")
			switch n, _ := strconv.Atoi(value); name {
			case "calls":
				calls += n
			case "usec":
				took += time.Duration(n) * time.Microsecond
			}
		}
	}
	return calls, took, err
}
