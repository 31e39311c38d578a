package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/cmd/sluice-replay/internal/accesslog"
	"github.com/sluice/sluice/cmd/sluice-replay/internal/replay"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/keyfuncs"
)

const help = `Usage: sluice-replay [FILE...] [--limit LIMIT]... [flags]

Runs access logs through Sluice's limiter, and shows whom each limit would have
refused. Without --limit, describes the traffic and suggests limits.

Reads the logs of Gin, Echo, Fiber and chi; Common and Combined logs; those of HAProxy,
Envoy, Istio, AWS ALB, ELB and S3, CloudFront, IIS and Caddy; and JSON lines from Traefik,
Envoy Gateway, Cloudflare, Google Cloud and nginx. They may come through journalctl,
syslog, Docker, Compose or Kubernetes, plain or gzipped, in any order. With no FILE,
or -, reads standard input.

Examples:
  sluice-replay access.log
  sluice-replay access.log.gz --limit 'token 100/m burst=20' --limit 'sliding 60/m' --html report.html
  sluice-replay access.log* --trusted 10.0.0.0/8 --path /login --limit 'fixed 5/15m'
  docker compose logs api | sluice-replay --exclude '*.css' --exclude /static/
  sluice-replay ssl.log --log-format '[$time_local] $remote_addr $protocol $cipher "$request"'
  sluice-replay app.jsonl --key-field user.id --time-field at --limit 1000/h --json

Flags:
`

type options struct {
	files     []string
	limits    []replay.Candidate
	read      accesslog.Options
	collector *replay.Collector
	json      bool
	html      string
}

func parseFlags(args []string, stdout io.Writer) (opts options, err error) {
	var filter replay.Filter
	var proxies keyfuncs.IPConfig
	flags := pflag.NewFlagSet("sluice-replay", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	flags.Usage = func() {}
	limits := flags.StringArrayP("limit", "l", nil, "a `LIMIT` to try for each client, such as 100/m; repeat it to compare several")
	flags.StringVar(&filter.Prefix, "path", "", "look only at paths that begin with `PREFIX`")
	flags.StringArrayVar(&filter.Exclude, "exclude", nil, "leave out paths that match `PATTERN`, such as '*.css' or /static/; can be repeated")
	flags.StringArrayVar(&proxies.Trusted, "trusted", nil, "the `PROXIES` whose X-Forwarded-For is believed: addresses, ranges, private or loopback")
	flags.IntVar(&proxies.Hops, "hops", 0, "with --trusted: the client is `N` entries from the right, and not the first untrusted one")
	flags.StringVar(&opts.read.Format, "log-format", "", "the `FORMAT` of any other text log, in nginx's notation")
	flags.StringVar(&opts.read.KeyField, "key-field", "", "the `FIELD` that names the client: a JSON field, with dots for nesting, or a variable of --log-format")
	flags.StringVar(&opts.read.TimeField, "time-field", "", "the `FIELD` that holds the time")
	flags.BoolVar(&opts.json, "json", false, "print JSON instead of tables")
	flags.StringVar(&opts.html, "html", "", "also write a page with charts to `FILE`")
	if err := flags.Parse(args); err != nil {
		if errors.Is(err, pflag.ErrHelp) {
			fmt.Fprint(stdout, help, flags.FlagUsages())
		}
		return opts, err
	}
	opts.files = flags.Args()
	if !mayOverwrite(opts.html) {
		return opts, fmt.Errorf("--html %s would overwrite a file whose name does not end in .html", opts.html)
	}
	if flags.Changed("log-format") && !strings.Contains(opts.read.Format, "$") {
		return opts, errors.New("--log-format has no $variable: write it in nginx's notation, and in single quotes, so that the shell leaves those alone")
	}
	if err := opts.read.Check(); err != nil {
		return opts, fmt.Errorf("--log-format: %w", err)
	}
	if filter, err = tidyFilter(filter); err != nil {
		return opts, err
	}
	if proxies.Hops != 0 && len(proxies.Trusted) == 0 {
		return opts, errors.New("--hops needs --trusted")
	}
	if opts.collector, err = replay.NewCollector(filter, proxies); err != nil {
		return opts, fmt.Errorf("--trusted and --hops, which set keyfuncs.IPConfig: %s", strings.TrimPrefix(err.Error(), "sluice: "))
	}
	opts.limits, err = parseLimits(*limits)
	return opts, err
}

func tidyFilter(typed replay.Filter) (filter replay.Filter, err error) {
	if filter.Prefix = typed.Prefix; typed.Prefix != "" && !strings.HasPrefix(typed.Prefix, "/") {
		filter.Prefix = "/" + typed.Prefix
	}
	for _, pattern := range typed.Exclude {
		if pattern = strings.TrimSpace(pattern); pattern == "" || strings.ContainsAny(pattern, `,{|?\^$`) {
			return filter, fmt.Errorf("--exclude %q: give one pattern, in which only * is special, and repeat the flag for more", pattern)
		}
		filter.Exclude = append(filter.Exclude, replay.Pattern(pattern))
	}
	return filter, nil
}

func parseLimits(texts []string) (limits []replay.Candidate, err error) {
	for _, text := range texts {
		limit, err := core.ParseLimit(text)
		if err != nil {
			return nil, errors.New(strings.TrimPrefix(err.Error(), "sluice: "))
		}
		c := replay.NewCandidate(limit)
		if c.InFlight {
			return nil, fmt.Errorf("limit %q: requests in flight cannot be replayed, since the replay knows when each request was "+
				"logged and not how long it ran: try the limit as a shadow in the service instead", text)
		}
		if c.PerMember {
			return nil, fmt.Errorf("limit %q: per-member cannot be tried, since a log names one client for each request and not "+
				"a key and its member: leave per-member out, and name the member with --key-field", text)
		}
		limits = append(limits, c)
	}
	return limits, nil
}

// mayOverwrite guards a log that "--html access.log*" names by accident.
func mayOverwrite(name string) bool {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return true
	}
	extension := strings.ToLower(filepath.Ext(name))
	return extension == ".html" || extension == ".htm"
}
