package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// MaxSkips is how many unreadable lines a [Summary] names.
const MaxSkips = 5

// Summary is what else there is to know of a file that has been read.
type Summary struct {
	Skipped int      // unreadable lines
	Skips   []Skip   // the first few of them
	Ignored int      // lines of a program's other output, such as its start-up
	Doubts  []string // what was assumed, or is amiss
}

// Skip is an unreadable line.
type Skip struct {
	Line int
	Why  error
}

// file is the state of reading one.
type file struct {
	parser *parser
	take   func(*Entry) error
	entry  Entry

	number, readable int
	damage           error // why the gzip stream ended early

	unread      tally // all the lines that could not be read
	requestLike tally // those of them that seem to be about a request
	firstUnread string
	others      int   // lines that were read, and are not about a request
	firstOther  error // what the first of those is about
}

type tally struct {
	count int
	first []Skip
}

func (t *tally) add(s Skip) {
	if t.count++; t.count <= MaxSkips {
		t.first = append(t.first, s)
	}
}

// A line that has a method and an address is about a request. So is one that begins with an address.
var (
	anyMethod  = regexp.MustCompile(`\b(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)\b`)
	anyAddress = regexp.MustCompile(`\d\.\d+\.\d+\.\d|::[0-9a-f]|(:[0-9a-f]+){5}`)
)

// skip counts an unreadable line. own is the line without its prefixes, whose addresses
// say nothing of a request.
func (f *file) skip(line, own string, why error) {
	if _, ok := errors.AsType[notRequest](why); ok {
		f.others, f.firstOther = f.others+1, cmp.Or(f.firstOther, why)
		return
	}
	const sample = 1 << 10
	line, own = line[:min(len(line), sample)], own[:min(len(own), sample)]
	if f.unread.add(Skip{f.number, why}); f.unread.count == 1 {
		f.firstUnread = line
	}
	_, isOther := errors.AsType[otherOutput](why)
	first, _, _ := strings.Cut(own, " ")
	if inKnownFormat := !isOther && !errors.Is(why, errOtherFormat); inKnownFormat || isAddress(first) || anyMethod.MatchString(own) && anyAddress.MatchString(own) {
		f.requestLike.add(Skip{f.number, why})
	}
}

func (f *file) summary() (Summary, error) {
	for range f.parser.cutLines.open() {
		last := Skip{f.number - 1, errNoLastPiece}
		f.unread.add(last)
		f.requestLike.add(last)
	}
	if f.readable == 0 {
		return Summary{}, f.whyUnreadable()
	}
	p, skipped := f.parser, f.unread
	if p.chatty {
		skipped = f.requestLike
	}
	s := Summary{Skipped: skipped.count, Skips: skipped.first, Ignored: f.others + f.unread.count - skipped.count}
	doubt := func(holds bool, text string) {
		if holds {
			s.Doubts = append(s.Doubts, text)
		}
	}
	doubt(f.damage != nil, fmt.Sprintf("the gzip file is truncated or damaged (%v), so only its first %d lines were read", f.damage, f.number-1))
	doubt(len(p.lastUndated) > 0, "its times have no date, so they were assumed to begin on 2000-01-01, "+
		"and to reach the next day whenever they step back by over an hour")
	doubt(!p.lastYearless.IsZero(), "its times have no year, so they were assumed to begin in 2000; journalctl -o short-iso gives the year")
	doubt(p.fitsTwice > f.readable/2, "--log-format fits most lines both with and without their prefix, and was applied to what follows it. "+
		"If it describes the prefix too, spell out the text that ends that, as in '$program: '")
	doubt(p.assumedZone, "its times have no zone, so UTC was assumed")
	doubt(p.columns.twoAddresses > f.readable/2, "most lines have two addresses before the request, and the client may be the other one: "+
		"say which is which with --log-format, and name your proxies with --trusted")
	doubt(p.columns.wrongGuesses() > 0, fmt.Sprintf("lines that were counted against an address that stands where later lines have the site's name: %d. "+
		"Say which field is the client with --log-format", p.columns.wrongGuesses()))
	doubt(p.opts.Format != "" && p.cutShort > f.readable/2, "most lines stop matching --log-format before its end, so its last variables were not read")
	doubt(0 < p.pathlessJSON && p.pathlessJSON < f.readable, fmt.Sprintf("JSON lines with a client and a time, but no path: %d. "+
		"They count as requests; if they are other output, leave them out with --path /", p.pathlessJSON))
	doubt(len(p.services) > 1, "it has requests from the services "+strings.Join(p.services, ", ")+
		". A request that passes through two of them counts twice, so replay one service's log")
	return s, nil
}

var errJSONArray = errors.New(`it is a JSON array, not JSON lines: convert it with jq -c '.[]'`)

// whyEndless names the likely cause of a line without an end.
func (f *file) whyEndless(start string) error {
	switch {
	case strings.HasPrefix(start, "[{"):
		return errJSONArray
	case strings.HasSuffix(start, "\x00"): // as when a log is truncated while a server has it open
		return fmt.Errorf(`line %d %w, and is filled with NULs: take them out with tr -d '\0'`, f.number, errEndless)
	case strings.Contains(start, "\r"):
		return fmt.Errorf(`line %d %w, but has CRs: turn them into line breaks with tr '\r' '\n'`, f.number, errEndless)
	}
	return fmt.Errorf("line %d %w: a log has one request in each line", f.number, errEndless)
}

// whyUnreadable names the likely cause of a file without one readable line.
func (f *file) whyUnreadable() error {
	if f.unread.count == 0 && f.damage != nil {
		return fmt.Errorf("%w: the gzip file is truncated or damaged (%w) before its first line ends", ErrEmpty, f.damage)
	}
	if f.unread.count == 0 && f.others > 0 { // S3 writes many small files, and some have nothing else.
		return fmt.Errorf("%w of requests (the first line: %w)", ErrEmpty, f.firstOther)
	}
	if f.unread.count == 0 {
		return ErrEmpty
	}
	first, start, opts := slices.Concat(f.requestLike.first, f.unread.first)[0], f.firstUnread, f.parser.opts
	switch bare := strings.Join(strings.Fields(start), ""); {
	case bare == "[" || bare == "[]" || strings.HasPrefix(bare, "[{"):
		return errJSONArray
	case bare == "{":
		return errors.New("it is JSON that is spread over many lines, not JSON lines: convert it with jq -c '.'")
	case strings.ContainsFunc(start, func(c rune) bool { return c < '\t' }):
		return errors.New("it is not text: unpack it first, since only gzip is read directly")
	case errors.Is(first.Why, ErrNotAddress):
		return fmt.Errorf("no readable line (line %d: %w): say which field is the client with --log-format, or for JSON with --key-field", first.Line, first.Why)
	case !errors.Is(first.Why, errOtherFormat):
		return fmt.Errorf("no readable line (line %d: %w)", first.Line, first.Why)
	case opts.Format != "":
		return errors.New("no line matches --log-format: compare the two for quotes, brackets, the order of fields and the form of the time")
	case opts.KeyField != "" || opts.TimeField != "":
		return errors.New("no readable line: it is not JSON, so --key-field and --time-field need --log-format to name its fields")
	}
	return errors.New(`no readable line: expected the Common or Combined format, or another that --help lists; describe yours with --log-format, ` +
		`as in '$remote_addr [$time_local] "$request"'`)
}
