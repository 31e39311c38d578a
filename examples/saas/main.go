// A small SaaS API for organisations and their users, with plans, quotas, true costs, requests
// in flight, a login ban, a shadow limit, metrics and a support desk. Its accounts and
// secrets are made up; the pages in docs/recipes explain each part.
//
//	go run ./examples/saas [-redis localhost:6379]
//	curl -i localhost:8080/api/items -H 'Authorization: Bearer key-ada'
//	curl -i localhost:8080/api/complete -H 'Authorization: Bearer key-ada' -d 'a few words'
//	curl -i localhost:8080/login -d 'user=ada&password=wrong'
//	curl localhost:8080/metrics
//
//	desk='Authorization: Bearer support-secret'
//	curl -H "$desk" localhost:8080/support/refused
//	curl -H "$desk" localhost:8080/support/block -d 'limiter=api&key=acme&member=ada&for=1h'
//	curl -H "$desk" 'localhost:8080/support/usage?limiter=api&key=acme&member=ada'
//	curl -H "$desk" localhost:8080/support/unblock -d 'limiter=api&key=acme&member=ada'
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
	_ "time/tzdata" // quotas need their time zone, even in an empty container

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/redisstore"
)

type config struct {
	store        core.Store
	onStoreError core.FailureMode
	perAddress   core.Limit
	proxies      string
	allowList    string
	supportToken string
}

func main() {
	var cfg config
	addr := flag.String("addr", "127.0.0.1:8080", "address to listen on")
	redisAddr := flag.String("redis", "", "Redis address; without it, counters stay in memory")
	redisTimeout := flag.Duration("redis-timeout", 100*time.Millisecond, "longest wait for Redis")
	flag.TextVar(&cfg.onStoreError, "on-store-error", core.FailLocal, "while Redis is down: local, open or closed")
	flag.TextVar(&cfg.perAddress, "per-address", core.TokenBucket(300, time.Minute), "limit for each client address")
	flag.StringVar(&cfg.proxies, "proxies", "", "trusted proxies, such as 10.0.0.0/8")
	flag.StringVar(&cfg.allowList, "allow", "", "address ranges that skip the address limit")
	flag.StringVar(&cfg.supportToken, "support-token", "support-secret", "bearer token of the support desk")
	flag.Parse()

	cfg.store = core.NewMemoryStore(core.MemoryConfig{})
	if *redisAddr != "" {
		client := redis.NewClient(&redis.Options{Addr: *redisAddr})
		cfg.store = redisstore.New(client, redisstore.Config{Timeout: *redisTimeout})
	}
	s, err := newService(cfg)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on http://%s", listener.Addr())
	stopping, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = s.serve(stopping, listener)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// serve returns once stopping has ended, and the service has finished its work.
func (s *service) serve(stopping context.Context, listener net.Listener) error {
	server, failed := &http.Server{Handler: s.handler}, make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	var err error
	select {
	case <-stopping.Done():
	case err = <-failed:
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(stopping), 20*time.Second)
	defer cancel()
	err = errors.Join(err, server.Shutdown(ctx))
	for _, limiter := range s.limiters { // What they admitted while Redis was down may not have reached it yet.
		err = errors.Join(err, limiter.Flush(ctx))
	}
	return err
}
