package main

import (
	"encoding/json"
	"net/http"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
	"github.com/sluice/sluice/keyfuncs"
	"github.com/sluice/sluice/nethttp"
)

// planLimits would come from a file. The free plan is trying out an hourly cap.
const planLimits = `{
	"free":       ["10/m",   "calendar 100/day tz=Europe/Paris", "sliding 15/h shadow"],
	"pro":        ["600/m",  "calendar 50_000/day tz=Europe/Paris"],
	"enterprise": ["6000/m", "calendar 50_000_000/month tz=America/New_York"]
}`

func (s *service) loadPlans() error {
	var limits map[string][]core.Limit
	if err := json.Unmarshal([]byte(planLimits), &limits); err != nil {
		return err
	}
	base, err := core.New(s.limiterConfig("api", limits["free"]...))
	if err != nil {
		return err
	}
	s.plans = map[string]*core.Limiter{}
	for name := range limits {
		if s.plans[name], err = base.Plan(limits[name]...); err != nil {
			return err
		}
	}
	return nil
}

// planLimit goes after authentication, which says whose request it is.
func (s *service) planLimit() func(http.Handler) http.Handler {
	return nethttp.NewWithConfig(s.plans["free"], nethttp.Config{
		Key: keyfuncs.Value(accountKey{}),
		LimiterFor: func(r *http.Request) *core.Limiter {
			account, _ := r.Context().Value(accountKey{}).(string)
			return s.plans[s.accounts.plan(account)]
		},
		Count:   func(status int) bool { return status < 500 && status != http.StatusTooManyRequests },
		Headers: reply.XRateLimit | reply.IETF,
	})
}
