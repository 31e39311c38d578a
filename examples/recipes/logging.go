package recipes

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"time"

	"github.com/sluice/sluice/core"
)

// logRefusals returns an observer that logs a sample of the refusals.
func logRefusals(logger *slog.Logger, secret []byte) func(context.Context, core.Event) {
	// In memory, so that logging never waits for Redis.
	lines := core.MustNew(core.Config{Limits: []core.Limit{
		core.TokenBucket(60, time.Minute),            // lines in all
		core.TokenBucket(1, time.Minute).PerMember(), // lines about one key
	}})
	return func(ctx context.Context, e core.Event) {
		if e.Outcome() != "refused" {
			return
		}
		if d, _ := lines.Member(e.Limiter+":"+e.Key).Allow(ctx, "log"); !d.Allowed {
			return
		}
		logger.InfoContext(ctx, "rate limited",
			"limiter", e.Limiter, "limit", e.Decision.Name, "blocked", e.Decision.Blocked,
			"key", fingerprint(secret, e.Key), "member", fingerprint(secret, e.Member))
	}
}

// fingerprint needs a secret, since a plain hash of an address can be reversed by trying. Give all
// replicas the same one, and find a customer's lines by the fingerprint of their key.
func fingerprint(secret []byte, text string) string {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil)[:8])
}
