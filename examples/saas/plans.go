package main

import (
	"encoding/json"
	"net/http"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

// planLimits would come from a file. Each user has a rate, and the organisation a
// quota. The free plan is trying out an hourly cap.
const planLimits = `{
	"free": ["10/m per-member",  "calendar 100/day tz=Europe/Paris", "sliding 15/h shadow"],
	"pro":  ["600/m per-member", "calendar 50_000/day tz=Europe/Paris"]
}`

func (s *service) loadPlans() (err error) {
	var limits map[string][]core.Limit
	if err := json.Unmarshal([]byte(planLimits), &limits); err != nil {
		return err
	}
	api := s.newLimiter("api", limits["free"]...)
	for name := range limits {
		if s.plans[name], err = api.Plan(limits[name]...); err != nil {
			return err
		}
	}
	return nil
}

func (s *service) planOf(org string) *core.Limiter {
	if plan, ok := s.subscriptions.Load(org); ok {
		return s.plans[plan.(string)]
	}
	return s.plans["free"]
}

// planLimit goes after authentication, which says whose request it is.
func (s *service) planLimit() func(http.Handler) http.Handler {
	return nethttp.NewWithConfig(s.plans["free"], nethttp.Config{
		Key:        keyfuncs.Value(orgKey{}),
		Member:     keyfuncs.Value(userKey{}),
		LimiterFor: func(r *http.Request) *core.Limiter { return s.planOf(r.Context().Value(orgKey{}).(string)) },
		Count:      func(status int) bool { return status < 500 && status != http.StatusTooManyRequests },
		Headers:    reply.XRateLimit | reply.IETF,
	})
}
