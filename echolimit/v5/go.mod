module github.com/sluice/sluice/echolimit/v5

go 1.26.0

require (
	github.com/labstack/echo/v5 v5.4.7
	github.com/sluice/sluice v0.0.0-20261231070731-729f781d663e
	github.com/stretchr/testify v1.11.1
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/davecgh/go-spew v1.1.1 // indirect
	github.com/pmezard/go-difflib v1.0.0 // indirect
	github.com/redis/go-redis/v9 v9.22.0 // indirect
	go.uber.org/atomic v1.11.0 // indirect
	golang.org/x/net v0.60.0 // indirect
	golang.org/x/sys v0.48.0 // indirect
	gopkg.in/yaml.v3 v3.0.1 // indirect
	pgregory.net/rapid v1.2.0 // indirect
)

// This applies only inside a clone. Users get the version above, or any later one.
replace github.com/sluice/sluice => ../..
