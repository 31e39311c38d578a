package accesslog

import (
	"strings"
	"time"
)

// builtIn is a text format that is read without a flag. Beside nginx's variables, its
// template has $time, in the given layout, $remote_addr_port, Envoy's $downstream, and
// $bytes, which must be a number or "-".
type builtIn struct {
	template, layout string

	// chatty says that the program writes its other output to the same stream.
	chatty bool
}

func builtIns() []builtIn {
	const (
		goLog   = "2006/01/02 15:04:05"
		haproxy = "02/Jan/2006:15:04:05"
		echo    = ` method=$method uri=$request_uri status=$status user_agent=$http_user_agent remote_ip=$remote_addr`
		elb     = `$time $elb $remote_addr_port $backend $to $at $from $status $backend_status $bytes $bytes "$request" "$http_user_agent"`
	)
	return []builtIn{
		// Gin
		{`[GIN] $time | $status | $latency | $remote_addr | $method $request_uri`, "2006/01/02 - 15:04:05", true},
		// Echo's RequestLogger, through slog's default and text handlers. Its other loggers write JSON.
		{`$time $level $msg` + echo, goLog, true},
		{`time=$time level=$level` + echo, time.RFC3339, true},
		// Fiber, and v3's default format with tags of the user's own
		{`$time | $status | $latency | $remote_addr | $method | $request_uri`, time.TimeOnly, true},
		{`[$time] $remote_addr $status - $latency $method $request_uri`, time.TimeOnly, true},
		// chi, without and with a request id
		{`$time "$request" from $remote_addr -`, goLog, true},
		{`$time [$id] "$request" from $remote_addr -`, goLog, true},
		// HAProxy's httplog
		{`$remote_addr_port [$time] $timers"$request"`, haproxy, true},
		// Envoy. Istio has more fields among the timers, and those after the upstream host.
		{`[$time] "$request" $status $flags $in $out $duration $timers "$http_x_forwarded_for" "$http_user_agent" ` +
			`$id "$authority" "$host" $cluster $from $to $downstream`, time.RFC3339, true},
		// AWS's Application and Classic Load Balancers
		{`$type ` + elb, time.RFC3339, false},
		{elb, time.RFC3339, false},
	}
}

func (b builtIn) lookup(name string) variable {
	switch name {
	case "time":
		return variable{role: when, layout: b.layout, words: len(strings.Fields(b.layout))}
	case "remote_addr_port":
		return variable{role: peerWithPort}
	case "downstream":
		return variable{role: downstream}
	case "bytes":
		return variable{isNumber: true}
	}
	return known(name)
}
