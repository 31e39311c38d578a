package core_test

import (
	"encoding/json"
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/assert/yaml"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/testkit/model"
	"github.com/sluice/sluice/internal/testkit/seeded"
)

func TestParseLimit(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	require.NoError(t, err)
	for want, texts := range map[core.Limit][]string{
		core.TokenBucket(100, time.Minute): {
			"100/m", "100/1m", "100 per minute", " TOKEN\t100 / MIN\r\n", "\uFEFF100/60s", "100\u00a0requests per 1 min", "Token Bucket 100/m", "100r/m",
		},
		core.TokenBucket(10, time.Second):                      {"10r/s", "10 req/sec", "10/1000ms", "010/s"},
		core.TokenBucket(10_000, 24*time.Hour):                 {"10_000/day", "10000/24h", "10000/1d"},
		core.TokenBucket(1, 90*time.Minute):                    {"1/1h30m", "1/1.5h", "1 per 1 hour 30 minutes", "1/1h30m0s"},
		core.TokenBucket(1, 1500*time.Microsecond):             {"1/1500us", "1/1.5ms", "1/1500µs", "1/1.4999999ms"},
		core.TokenBucket(1, 125*time.Millisecond):              {"1/0.125s", "1/.125s"},
		core.TokenBucket(100, time.Minute).WithBurst(20):       {"token 100/1m burst=20", "100/m BURST = 20"},
		core.TokenBucket(60, time.Minute).PerRequest():         {"60/m per-request", "60 per minute per request"},
		core.FixedWindow(5, 15*time.Minute):                    {"fixed 5/15m", "fixed-window 5 / 15 min"},
		core.LeakyBucket(10, time.Second):                      {"leaky 10/s"},
		core.SlidingWindow(9, time.Hour).Named("API").Shadow(): {"sliding 9/1h name=API shadow", "Sliding 9/H Shadow Name=API"},
		core.Daily(5000, paris):                                {"calendar 5000/day tz=Europe/Paris", "CALENDAR 5000 per 1 day TZ=Europe/Paris"},
		core.TokenBucket(60, time.Minute).PerMember():          {"60/m per-member", "60 per minute Per Member", "60/m per_member", "60/m, per-member", "60/m PerMember"},
		core.SlidingWindow(5, 15*time.Minute).PerMember().WithBan(90 * time.Minute): {
			"sliding 5/15m per-member ban=90m", "sliding 5 / 15 min BAN = 1H30M per member", "sliding 5/15m ban=1 hour 30 minutes per-member", "sliding 5/15m per-member ban=1.5 h",
		},
		core.Monthly(7, nil):  {"calendar 7/month", "calendar 7/Month tz=utc"},
		core.Weekly(100, nil): {"calendar 100/week", "Calendar 100 per Week", "calendar 100/1w", "calendar 100/wk"},
		core.Monthly(7, nil).From(time.Date(2026, time.January, 31, 9, 30, 0, 0, time.UTC)).Named("Q"): {
			"calendar 7/month from=2026-01-31T09:30:00Z name=Q", "calendar 7/month name=Q FROM = 2026-01-31t09:30:00z", "calendar 7/month from=2026-1-31T9:30 name=Q",
			"calendar 7/month from=2026-01-31T10:30:00+01:00 name=Q", "calendar 7/month from=2026-01-31 04:30 -0500 name=Q", "calendar 7/month from=2026-01-31 09:30:00+00, name=Q",
			"calendar 7/month from=2026-01-31 09:30 utc name=Q", "calendar 7/month from=2026-01-31 09:30:00 +0000 UTC name=Q", "calendar 7/month name=Q from=2026-01-31T09:30:00.000Z\r\n",
		},
		core.Daily(7, nil).From(time.Date(2026, time.January, 31, 0, 0, 0, 0, time.UTC)).PerMember().Shadow(): {
			"calendar 7/day from=2026-01-31 per member shadow", "calendar 7/day per-member from=2026-01-31 Shadow",
		},
		core.Weekly(7, paris).From(time.Date(2026, time.July, 31, 0, 0, 0, 0, paris)): {
			"calendar 7/week tz=Europe/Paris from=2026-07-31", "calendar 7/week from=2026-07-31 tz=Europe/Paris", "calendar 7/week from=2026-07-31 00:00 tz=Europe/Paris",
			"calendar 7/week tz=Europe/Paris from=2026-07-30T22:00Z", "calendar 7/week tz=Europe/Paris from=2026-07-31+02:00",
		},
		core.InFlight(5): {"inflight 5", " In-Flight\t5\r\n", "\uFEFFin flight 5", "IN_FLIGHT = 5", "inflight: 5", "inflight5", "inflight 5 requests", "5 in flight", "5 requests in-flight"},
		core.InFlight(1000).PerMember().Named("Streams").Shadow(): {
			"inflight 1000 name=Streams per-member shadow", "inflight 1_000 per member, shadow, name=Streams",
		},
	} {
		for _, text := range texts {
			got, err := core.ParseLimit(text)
			if assert.NoError(t, err, text) {
				assert.Equal(t, want.String(), got.String(), text)
			}
		}
	}
}

func TestParseLimitNamesWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "no rate",
		"100":                                "no rate",
		"5/m per-user":                       `"per-user"`,
		"5/m per user":                       `"per user"`,
		"5/m per-member per_member":          `"per_member" is given twice`,
		"5/m ban":                            `"ban" is not a ban`,
		"5/m ban=1 month":                    `"ban=1 month" is not a ban`,
		"1, 000/h":                           "ambiguous",
		"5/m ban=60":                         `"ban=60" is not a ban`,
		"5/m ban=forever":                    `"ban=forever" is not a ban`,
		"5/m ban=400d":                       `"ban=400d" is not a ban`,
		"5/m ban=0s":                         "the ban is 0s",
		"5/m ban=1h shadow":                  "cannot have a ban",
		"5/m ban=1h bann":                    `"bann"`,
		"inflight":                           "needs a whole number",
		"inflight five":                      "needs a whole number",
		"inflight 5/m":                       "have no period",
		"inflight 5 per minute":              "have no period",
		"inflight 5 per user":                `"per user"`,
		"concurrent 5":                       `"inflight 5"`,
		"1 000 in flight":                    `"1 000" is ambiguous`,
		"inflight 1,000":                     `"1,000" is ambiguous`,
		"inflight 5k":                        `"5k"`,
		"inflight 0":                         "n is 0",
		"inflight 5 burst=2":                 "InFlight cannot have a burst",
		"inflight 5 ban=1h":                  "InFlight cannot have a ban",
		"inflight 5 per request":             "InFlight cannot be PerRequest",
		"inflight 5 tz=UTC":                  "needs a calendar",
		"100/":                               "no period",
		"100/60":                             `"60" needs a unit`,
		"100/fortnight":                      `"fortnight"`,
		"tokn 100/m":                         `"tokn"`,
		"1.000/h":                            `"1.000" is ambiguous`,
		"1,000/h":                            `"1,000" is ambiguous`,
		"1 000/h":                            `"1 000" is ambiguous`,
		"0.5/s":                              "longer period",
		"1/1.000s":                           `"1.000" is ambiguous`,
		"1/1,5s":                             `"1,5" is ambiguous`,
		"1/s burst=1,000":                    `"1,000" is ambiguous`,
		"10k/s":                              `"10k"`,
		"0/s":                                "n is 0",
		"-5/s":                               "n is -5",
		"5/-1s":                              `"-1"`,
		"5/0s":                               "the period is 0s",
		"5/367d":                             `"367d"`,
		"5/99999999999999999999h":            "over 366 days",
		"99999999999999999999/s":             "10^12",
		"5/month":                            "calendar",
		"calendar 5/h":                       `not per "h"`,
		"calendar 5/day tz=Mars/Base":        `"Mars/Base"`,
		"calendar 5/day tz=":                 "time zone",
		"5/day tz=UTC":                       "needs a calendar",
		"5/week from=2026-01-31":             "needs a calendar",
		"calendar 5/month from=":             `"from=" is not`,
		"calendar 5/month from=01/02/2026":   "the year first",
		"calendar 5/month from=26-01-31":     "the year first",
		"calendar 5/month from=2026-02-30":   `"from=2026-02-30" is not a day of the calendar`,
		"calendar 5/month from=2026-01-31 9": `"from=2026-01-31 9"`,
		"calendar 5/month from=2026-01-31 9:30 pm":  `"from=2026-01-31 9:30 pm" is not a day`,
		"calendar 5/month from=2026-01-31 9:30 CET": "09:30:00+01:00",
		"calendar 5/month from=2026-01-31-09:30":    "ambiguous",
		"calendar 5/2w":                             `not per "2w"`,
		"fixed 5/s burst=2":                         "cannot have a burst",
		"5/s brust=2":                               `"brust=2"`,
		"5/s shadow=false":                          `"shadow=false"`,
		"5/s burst=2 burst=3":                       "twice",
		"5/s name=é":                                "ASCII",
		"5/s 100/m":                                 `"100/m"`,
		"5/s" + strings.Repeat(" ", 254):            "256 bytes",
	} {
		_, err := core.ParseLimit(text)
		assert.ErrorContains(t, err, want, "%q", text)
		if len(text) <= 256 {
			assert.ErrorContains(t, err, `like "100/m"`, "%q", text)
		}
	}
}

func TestLimitTextRoundTrips(t *testing.T) {
	seeded.Check(t, 100, func(t *rapid.T) {
		for _, s := range model.Timelines().Draw(t, "timeline").Plans[0] {
			got, err := core.ParseLimit(s.Limit().String())
			require.NoError(t, err)
			require.Equal(t, s.Limit(), got)
		}
	})
}

func TestTextInJSONYAMLAndFlags(t *testing.T) {
	var cfg struct {
		Limit core.Limit
		Mode  core.FailureMode
	}
	require.NoError(t, json.Unmarshal([]byte(`{"Limit":"fixed 5 per 15 min","Mode":" Closed"}`), &cfg))
	text, err := json.Marshal(cfg)
	require.NoError(t, err)
	assert.JSONEq(t, `{"Limit":"fixed 5/15m","Mode":"closed"}`, string(text))
	assert.ErrorContains(t, cfg.Mode.UnmarshalText([]byte("shut")), `"shut"`)

	require.NoError(t, yaml.Unmarshal([]byte("limit: leaky 10/s\nmode: open\n"), &cfg))
	assert.Equal(t, core.LeakyBucket(10, time.Second), cfg.Limit)
	assert.Equal(t, core.FailOpen, cfg.Mode)

	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.TextVar(&cfg.Limit, "limit", core.Limit{}, "")
	require.NoError(t, flags.Parse([]string{"-limit", "10r/s"}))
	assert.Equal(t, core.TokenBucket(10, time.Second), cfg.Limit)

	for _, bad := range []core.Limit{{}, core.Daily(1, time.FixedZone("", 3600))} {
		_, err := bad.MarshalText()
		assert.Error(t, err)
	}
}

func TestAZoneComesBackFromTextTheSameOrNotAtAll(t *testing.T) {
	for _, zone := range []*time.Location{
		time.FixedZone("CET", 3600), time.FixedZone("UTC", 3600), time.FixedZone("Asia/Tokyo", 0), time.FixedZone("", 0),
	} {
		limit := core.Daily(5, zone)
		_, err := limit.MarshalText()
		assert.ErrorContains(t, err, "time zone", zone)
		_, err = core.ParseLimit(limit.String())
		assert.ErrorContains(t, err, "time zone", zone)
	}

	text, err := core.Daily(5, time.FixedZone("Asia/Tokyo", 9*3600)).MarshalText()
	require.NoError(t, err, "this one has the midnights that its name loads")
	assert.Equal(t, "calendar 5/day tz=Asia/Tokyo", string(text))
}

func FuzzParseLimit(f *testing.F) {
	for _, seed := range []string{
		"100/m", "leaky 1_0 per 1.5 h 3s burst = 2 shadow per request", "calendar 5/day tz=Europe/Paris name=a", "1/\xff 1", "in-flight 5 per member",
		"calendar 5/week from=2026-03-29 2:30 tz=Europe/Paris",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		limit, err := core.ParseLimit(text)
		if err != nil {
			require.NotContains(t, err.Error(), "\n")
			return
		}
		_, err = core.New(core.Config{Limits: []core.Limit{limit}})
		require.NoError(t, err)
		again, err := core.ParseLimit(limit.String())
		require.NoError(t, err)
		require.Equal(t, limit.String(), again.String())
	})
}
