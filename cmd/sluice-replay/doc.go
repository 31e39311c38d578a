// Sluice-replay runs an access log through Sluice's limiter on the log's own
// clock, and shows whom each candidate limit would have refused. Without a
// limit it describes the traffic, and suggests some. Run it with --help.
// docs/replay.md shows how to use it.
//
// # Clients
//
// With --trusted, the client is picked from the logged peer and X-Forwarded-For list by keyfuncs.ClientIP.
// Where a log has only the list, as Envoy's default format does, its last entry counts as the peer. Without
// --trusted, the client of Traefik, Istio and Envoy Gateway is whom the proxy took for it.
//
// The clients are taken for proxies, with a warning, if a tenth of the requests were forwarded for somebody
// else (half with --hops), if half come from private addresses, or if nine tenths come from one address,
// or from a few that show many user agents or none.
//
// # Lines
//
// What a collector has put before a line is taken off first, in any number of layers: journalctl's short
// forms, syslog's RFC 5424 and traditional forms, Docker's json-file, Compose's and kubectl's prefixes and
// timestamps, and Kubernetes' CRI files. A W3C log is read by its #Fields line.
//
// In --log-format, a space matches any run of spaces and tabs, and a line may go on after the format ends.
// But a user agent or key that comes last takes the rest of the line.
//
// A file with no readable line, or a line over 256 MiB, is an error. A truncated gzip file is read as far
// as it goes, and a file that is named twice counts once.
//
// # Times
//
// A time may be RFC 3339, or Unix time in seconds down to nanoseconds. Fiber's have no date, so they take
// that of their prefix. Without one they begin on 2000-01-01, and reach the next day whenever they step back
// by over an hour. Up to a tenth of the times may lie far from all others: they count, but are not charted.
// Many servers log when a request ended, and not when it began.
//
// # Output
//
// Warnings go to standard error. The exit status is 2 for misuse, and 1 for any other failure. With --json:
//
//	the report  requests, clients, skipped, ignored, excluded, from, to, warnings, advice, limits; without a limit, peaks
//	a limit     limit, refused, clients_refused, hardest_hit; for a leaky bucket, delays
//	a client    client, requests, refused; where the log has them, paths and user_agent
//	a peak      per, median, p99, p99_9, max, limit_for_99, limit_for_99_9
package main
