package reply_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/reply"
)

func TestRefusalIsAProblemWithoutErrorText(t *testing.T) {
	const later = "The request could not be admitted. Try again later."
	for _, tc := range []struct {
		status        int
		err           error
		title, detail string
	}{
		{429, nil, "Too Many Requests", "The rate limit is used up."},
		{429, fmt.Errorf("%w: secret", core.ErrCostTooHigh), "Too Many Requests", "The request costs more than the rate limit ever allows."},
		{400, errors.New("secret"), "Bad Request", "The request's cost is not valid."},
		{503, fmt.Errorf("%w: secret", core.ErrUnavailable), "Service Unavailable", later},
		{503, context.Canceled, "Service Unavailable", later},
	} {
		r := reply.Refusal{Decision: core.Decision{RetryAfter: 1200 * time.Millisecond}, Status: tc.status, Err: tc.err}
		w := httptest.NewRecorder()
		r.Write(w)
		assert.Equal(t, tc.status, w.Code)
		assert.Equal(t, "application/problem+json", w.Header().Get("Content-Type"))
		assert.Equal(t, r.Body(), w.Body.String())
		assert.JSONEq(t, fmt.Sprintf(`{"type":"about:blank","title":%q,"status":%d,"detail":%q}`, tc.title, tc.status, tc.detail), r.Body())
	}
}
