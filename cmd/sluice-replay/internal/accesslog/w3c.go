package accesslog

import (
	"errors"
	"net/url"
	"strings"
	"time"
)

// maxFieldsLine bounds a template, which takes many times the memory of its text.
const maxFieldsLine = 16 << 10

var errLongFieldsLine = errors.New("its list of fields is over 16 KiB")

// w3cFormat makes the format that a "#Fields:" line of a W3C extended log announces.
func (p *parser) w3cFormat(fields string) format {
	template := "${" + strings.Join(strings.Fields(fields), "} ${") + "}"
	t, err := newTemplate(template, p.opts, func(name string) variable {
		return variable{role: map[string]role{
			"date": date, "time": when, "c-ip": peer, "cs-uri-stem": target, "cs-uri": target, "cs(user-agent)": agent,
			"x-forwarded-for": forwarded, "cs(x-forwarded-for)": forwarded,
		}[strings.ToLower(name)]}
	})
	return format{announced: true, read: func(line string) (values, stamp, error) {
		if err != nil {
			return values{}, stamp{}, errOtherFormat
		}
		found, _, whole := t.read(line)
		text, layout := found[date]+" "+found[when], time.DateTime
		if found[date] == "" {
			text, layout = found[when], ""
		}
		at, isTime := p.stamps.parse(text, layout)
		if whole < t.required || !isTime {
			return found, at, errOtherFormat
		}
		at.noZone = false // the format's times are UTC
		found[agent], found[forwarded] = unescape(found[agent]), unescape(found[forwarded])
		return found, at, nil
	}}
}

// unescape undoes what CloudFront and IIS do to spaces.
func unescape(s string) string {
	if plain, err := url.QueryUnescape(s); err == nil {
		return plain
	}
	return s
}
