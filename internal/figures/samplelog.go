package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// sampleLog is an invented hour of traffic from documentation addresses:
// visitors, a poller, a scraper and a password guesser.
func sampleLog() string {
	random := rand.New(rand.NewPCG(1, 2))
	var lines [3600][]string
	add := func(second int, client, request string, status int) {
		at := time.Date(2026, time.January, 5, 9, 0, second, 0, time.UTC).Format("02/Jan/2006:15:04:05 -0700")
		lines[second] = append(lines[second], fmt.Sprintf("%s - - [%s] \"%s HTTP/1.1\" %d 512\n", client, at, request, status))
	}
	for visitor := range 240 {
		second := random.IntN(3400)
		for range 1 + random.IntN(1+random.IntN(1+random.IntN(24))) {
			add(second, fmt.Sprintf("198.51.100.%d", visitor+1), "GET /api/items", 200)
			second += random.IntN(8)
		}
	}
	for second := 0; second < 3600; second += 30 {
		add(second, "192.0.2.10", "GET /api/status", 200)
	}
	for i := range 360 {
		add(1200+i/2, "203.0.113.5", fmt.Sprintf("GET /api/items/%d", i), 200)
	}
	for i := range 120 {
		add(2600+i, fmt.Sprintf("2001:db8::%x", i+1), "POST /login", 401)
	}
	return strings.Join(slices.Concat(lines[:]...), "")
}
