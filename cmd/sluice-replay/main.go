// Sluice-replay runs an access log through Sluice's limiter on the log's own
// clock, and shows whom each candidate limit would have refused. Without a
// limit it describes the traffic, and suggests some. Run it with --help.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	_ "time/tzdata" // for calendar limits on a machine without zones

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/sluice/sluice/core"
)

const help = `Usage: sluice-replay [FILE...] [--limit LIMIT]... [flags]

Runs access logs through Sluice's limiter, and shows whom each limit would have
refused. Without --limit, describes the traffic and suggests limits.

Reads Common and Combined logs, and JSON lines from Caddy, Traefik, Cloudflare
and nginx, plain or gzipped, in any order. With no FILE, or -, reads standard input.

Examples:
  sluice-replay access.log
  sluice-replay access.log.gz --limit 'token 100/m burst=20' --limit 'sliding 60/m' --html report.html
  sluice-replay access.log* --path /login --limit 'fixed 5/15m'
  sluice-replay app.jsonl --key-field user.id --time-field at --limit 1000/h --json

Flags:
`

type options struct {
	files  []string
	limits []candidate
	format format
	json   bool
	html   string
}

func main() {
	debug.SetGCPercent(20) // the heap is large and has few pointers, so collecting is cheap
	os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run returns the exit status: 2 for misuse, 1 for any other failure.
func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	opts, err := parseFlags(args, stdout)
	if err == nil && len(opts.files) == 0 {
		if opts.files = []string{"-"}; isTerminal(stdin) {
			err = errors.New("name a log file, or pipe one in")
		}
	}
	if errors.Is(err, pflag.ErrHelp) {
		return 0
	}
	if err != nil {
		fmt.Fprintf(stderr, "sluice-replay: %s\nTry 'sluice-replay --help'.\n", printable(err.Error()))
		return 2
	}
	if err := replayLogs(opts, stdin, stdout, stderr); err != nil {
		fmt.Fprintf(stderr, "sluice-replay: %s\n", printable(err.Error()))
		return 1
	}
	return 0
}

func parseFlags(args []string, stdout io.Writer) (opts options, err error) {
	flags := pflag.NewFlagSet("sluice-replay", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	flags.Usage = func() {}
	limits := flags.StringArrayP("limit", "l", nil, "a `LIMIT` to try for each client, such as 100/m; repeat it to compare several")
	flags.StringVar(&opts.format.pathPrefix, "path", "", "look only at paths that begin with `PREFIX`")
	flags.StringVar(&opts.format.keyField, "key-field", "", "the JSON `FIELD` that names the client, with dots for nesting")
	flags.StringVar(&opts.format.timeField, "time-field", "", "the JSON `FIELD` that holds the time")
	flags.BoolVar(&opts.json, "json", false, "print JSON instead of tables")
	flags.StringVar(&opts.html, "html", "", "also write a page with charts to `FILE`")
	if err := flags.Parse(args); err != nil {
		if errors.Is(err, pflag.ErrHelp) {
			fmt.Fprint(stdout, help, flags.FlagUsages())
		}
		return opts, err
	}
	opts.files = flags.Args()
	if prefix := &opts.format.pathPrefix; *prefix != "" && !strings.HasPrefix(*prefix, "/") {
		*prefix = "/" + *prefix
	}
	if !mayOverwrite(opts.html) {
		return opts, fmt.Errorf("--html %s would overwrite a file whose name does not end in .html", opts.html)
	}
	for _, text := range *limits {
		limit, err := core.ParseLimit(text)
		if err != nil {
			return opts, errors.New(strings.TrimPrefix(err.Error(), "sluice: "))
		}
		c := newCandidate(limit)
		if c.PerMember {
			return opts, fmt.Errorf("limit %q: per-member cannot be tried, since a log names one client for each request and not "+
				"a key and its member: leave per-member out, and name the member with --key-field", text)
		}
		opts.limits = append(opts.limits, c)
	}
	return opts, nil
}

func replayLogs(opts options, stdin io.Reader, stdout, stderr io.Writer) error {
	t, err := readLogs(opts.files, opts.format, stdin, stderr)
	if err != nil {
		return err
	}
	r := newReport(t, opts.limits, stderr)
	if opts.html != "" {
		if err := writePage(opts.html, r, t); err != nil {
			return err
		}
	}
	for _, warning := range r.Warnings {
		fmt.Fprintln(stderr, "warning:", printable(warning))
	}
	if opts.json {
		return r.writeJSON(stdout)
	}
	return r.writeTables(stdout)
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
