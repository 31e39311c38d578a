package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// parseJSON knows the fields of Caddy, Traefik, Cloudflare and nginx, in that order.
func (f *format) parseJSON(raw []byte) (entry, error) {
	line := string(raw)
	if logger := gjson.Get(line, "logger").Str; strings.HasPrefix(logger, "http.") && !strings.HasPrefix(logger, "http.log.access") {
		return entry{}, errors.New("it is from another of Caddy's logs than the access log")
	}
	client, err := field(line, f.keyField, "--key-field", "request.client_ip", "request.remote_ip", "ClientHost", "ClientIP", "remote_addr")
	if err != nil {
		return entry{}, err
	}
	stamp, err := field(line, f.timeField, "--time-field", "ts", "StartUTC", "EdgeStartTimestamp", "msec", "time_iso8601", "time_local")
	if err != nil {
		return entry{}, err
	}
	e := entry{client: []byte(client)}
	if e.time, err = parseTime(stamp); err != nil || f.pathPrefix == "" {
		return e, err
	}
	path, err := field(line, "", "", "request.uri", "RequestPath", "ClientRequestURI", "ClientRequestPath", "request_uri", "request", "uri", "path", "url")
	if err != nil {
		return entry{}, errors.New("it has no field with a path, such as request_uri, for --path")
	}
	if e.path = []byte(path); !strings.HasPrefix(path, "/") && strings.Contains(path, " ") {
		e.path = targetOf(e.path)
	}
	return e, nil
}

// field returns the given field or, without one, the first known one.
func field(line, given, flag string, known ...string) (string, error) {
	if given != "" {
		// A dot is nesting, or part of the name. Caddy logs a header as a list.
		name := gjson.Escape(given)
		known = []string{strings.ReplaceAll(name, `\.`, "."), name, strings.ReplaceAll(name, `\.`, ".") + ".0"}
	}
	for _, path := range known {
		switch value := gjson.Get(line, path); {
		case value.Type == gjson.Number && value.Index+len(value.Raw) < len(line): // else it may be cut short
			return value.Raw, nil
		case value.Type == gjson.String && value.Str != "" && value.Str != "-":
			return value.Str, nil
		}
	}
	if given != "" {
		return "", fmt.Errorf("it has no field %q", given)
	}
	return "", fmt.Errorf("it has none of the fields %s: name yours with %s", strings.Join(known, ", "), flag)
}

func parseTime(stamp string) (time.Time, error) {
	stamp = strings.Trim(stamp, "[] ")
	if n, err := strconv.ParseFloat(stamp, 64); err == nil {
		return unixTime(n)
	}
	for _, layout := range []string{
		time.RFC3339, commonTime, "2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05 Z0700",
		"2006-01-02T15:04:05", time.DateTime, "2006/01/02 15:04:05",
	} {
		if t, err := time.Parse(layout, stamp); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("its time is neither Unix time nor like 2015-05-17T10:05:03Z")
}

// unixTime tells seconds, milliseconds, microseconds and nanoseconds apart by
// size: from 1973 to 2105 their ranges do not overlap.
func unixTime(n float64) (time.Time, error) {
	for _, perSecond := range []float64{1, 1e3, 1e6, 1e9} {
		if seconds := n / perSecond; seconds >= 1e8 && seconds <= math.MaxUint32 {
			return time.UnixMicro(int64(math.Round(n * (1e6 / perSecond)))), nil
		}
	}
	return time.Time{}, errors.New("its time is a number, but no Unix time from 1973 to 2105")
}
