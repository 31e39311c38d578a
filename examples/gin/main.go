// A small Gin service behind Sluice.
//
//	go run ./examples/gin
//	curl -i localhost:8080/                       # 100 a minute for each address
//	curl -i --retry 1 localhost:8080/search/cats  # and 2 in any 5 seconds
//	curl -i localhost:8080/tenants/acme/report    # and 3 a minute for each tenant
package main

import (
	"flag"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/ginlimit"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "address to listen on")
	flag.Parse()

	hello := func(c *gin.Context) { c.String(http.StatusOK, "hello\n") }
	gin.SetMode(gin.ReleaseMode)
	r := gin.New()

	// The one line.
	r.Use(ginlimit.New(core.TokenBucket(100, time.Minute)))
	r.GET("/", hello)

	// A stricter limit for one group of routes.
	search := r.Group("/search", ginlimit.New(core.SlidingWindow(2, 5*time.Second)))
	search.GET("/:query", hello)

	// A key of your own.
	tenants := r.Group("/tenants/:tenant", ginlimit.NewWithConfig(core.FixedWindow(3, time.Minute), ginlimit.Config{
		Key: ginlimit.KeyFunc(func(c *gin.Context) string { return c.Param("tenant") }),
	}))
	tenants.GET("/report", hello)

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on http://%s", listener.Addr())
	log.Fatal(http.Serve(listener, r))
}
