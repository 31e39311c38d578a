package accesslog

import (
	"strings"
	"time"
)

// builtIn is a text format that is read without a flag. Beside nginx's variables, its
// template has $time, in the given layout, and $remote_addr_port.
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
		// HAProxy's httplog: through syslog with and without a pid, in its "short" format, and raw
		{`$syslog]: $remote_addr_port [$time] $timers"$request"`, haproxy, true},
		{`$syslog: $remote_addr_port [$time] $timers"$request"`, haproxy, true},
		{`<$level>$remote_addr_port [$time] $timers"$request"`, haproxy, true},
		{`$remote_addr_port [$time] $timers"$request"`, haproxy, true},
		// Envoy
		{`[$time] "$request" $status $flags $in $out $duration $upstream "$http_x_forwarded_for" "$http_user_agent"`, time.RFC3339, true},
		// AWS Application Load Balancer
		{`$type $time $elb $remote_addr_port $timers "$request" "$http_user_agent"`, time.RFC3339, false},
	}
}

func (b builtIn) lookup(name string) variable {
	switch name {
	case "time":
		return variable{role: when, layout: b.layout, words: len(strings.Fields(b.layout))}
	case "remote_addr_port":
		return variable{role: peerWithPort}
	}
	return known(name)
}
