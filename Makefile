BIN := $(CURDIR)/bin
GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(BIN)/golangci-lint-$(GOLANGCI_LINT_VERSION)
APIDIFF_VERSION := v0.0.0-20261121134650-e1094eeca1b5
APIDIFF := $(BIN)/apidiff-$(APIDIFF_VERSION)

MODULES := . echolimit/v5 fiberlimit/v3 examples/otel examples/grpc
LOGGERS := cmd/sluice-replay/loggers

SOAK ?= 3m
FUZZ ?= 2m

# With this set, tests fail instead of skipping where the server is missing.
export SLUICE_REDIS_SERVER ?= redis-server

.PHONY: test alerts newest lint portable api installable soak fuzz bench figures redis

# Every test, under the race detector. Those of the Redis store wait for real servers, so
# they run by themselves, where no compiler or other test can starve them.
test: redis
	go test -race -p 1 ./core/redisstore/...
	for module in $(MODULES); do go -C $$module test -race $$(go -C $$module list ./... | grep -v /redisstore) || exit; done
	go -C benchmarks test -race ./ietf ./sockets

# Prometheus's own checker, on the queries and alerts in docs/metrics.md. This is no part of
# make test, because Debian's package of it also enables a system service.
alerts:
	@scripts/need.sh promtool prometheus
	SLUICE_NEEDS_PROMTOOL=1 go test ./core/prommetrics -run TestDocs

# The tests of all that uses a framework or client, on the newest versions of those.
newest: redis
	scripts/test-newest.sh
	go -C $(LOGGERS) test ./...

lint: $(GOLANGCI_LINT)
	for module in $(MODULES) $(LOGGERS) benchmarks; do (cd $$module && go vet ./... && $(GOLANGCI_LINT) run ./...) || exit; done

# The frameworks' adapters have no code for any one system, and their frameworks are slow to compile.
PORTABLE := ./core/... ./keyfuncs ./adapter ./nethttp ./cmd/...
# Code that is built for another system never runs here, so no time is spent optimising it.
CROSS_BUILD := go build -gcflags='all=-N -l -dwarf=false' $(PORTABLE)

portable:
	GOARCH=386 go test ./core ./core/internal/... ./core/reply ./keyfuncs
	GOOS=windows GOARCH=amd64 $(CROSS_BUILD)
	GOOS=darwin GOARCH=arm64 $(CROSS_BUILD)

api: $(APIDIFF)
	scripts/check-api.sh $(APIDIFF)

installable: redis
	scripts/check-install.sh

# The floods run against the default timeout, which the race detector would use up.
soak: redis
	go test -race -count=1 -timeout=0 -v ./internal/testkit/soak -run Soak -soak $(SOAK)
	go test -count=1 -timeout=0 -v ./internal/testkit/soak -run Floods -soak $(SOAK)
	go test -race -count=1 -timeout=0 -v ./internal/testkit/soak -run Outages -soak $(SOAK)

fuzz: redis
	scripts/fuzz.sh $(FUZZ)

bench: redis
	cd benchmarks && go run . $(ARGS)

figures:
	go run ./internal/figures docs
	go -C benchmarks/overload test -run Plot -plot $(CURDIR)/docs/overload.svg

redis:
	@scripts/need.sh $(SLUICE_REDIS_SERVER) redis-server

$(GOLANGCI_LINT):
	GOBIN=$(BIN) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv $(BIN)/golangci-lint $@

$(APIDIFF):
	GOBIN=$(BIN) go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)
	mv $(BIN)/apidiff $@
