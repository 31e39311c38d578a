GOLANGCI_LINT_VERSION := v2.15.0
BIN := $(CURDIR)/bin
GOLANGCI_LINT := $(BIN)/golangci-lint-$(GOLANGCI_LINT_VERSION)

# With this set, the Redis tests fail instead of skipping where there is no server.
export SLUICE_REDIS_SERVER ?= redis-server

.PHONY: test lint redis

# Every test, under the race detector.
test: redis
	go test -race ./...

redis:
	@scripts/need-redis.sh

lint: $(GOLANGCI_LINT)
	go vet ./...
	$(GOLANGCI_LINT) run ./...

$(GOLANGCI_LINT):
	GOBIN=$(BIN) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv $(BIN)/golangci-lint $@
