package echolimit

import (
	"net/http"
	"reflect"

	"github.com/labstack/echo/v5"

	"github.com/sluice/sluice/adapter"
)

// countError arranges for the pass to count a handler's error, which becomes a status only after all
// middleware has returned. If that moment is out of reach, it returns the error's own status, if any.
func countError(pass *adapter.Pass, w http.ResponseWriter, err error) (status int) {
	res := responseBeneath(w)
	if res == nil {
		return echo.StatusCode(err)
	}
	res.Before(func() { pass.Count(res.Status) })
	return 0
}

// responseBeneath is echo.UnwrapResponse, but also looks into wrappers that have no Unwrap.
// Echo gives no other way to its Response.
func responseBeneath(w http.ResponseWriter) *echo.Response {
	for w != nil {
		if res, ok := w.(*echo.Response); ok {
			return res
		}
		inner := embeddedWriter(w)
		wrapper, unwraps := w.(interface{ Unwrap() http.ResponseWriter })
		// A wrapper that embeds a Response inherits its Unwrap, which leads past it.
		if _, isResponse := inner.(*echo.Response); unwraps && !isResponse {
			inner = wrapper.Unwrap()
		}
		w = inner
	}
	return nil
}

// embeddedWriter returns the writer that w embeds, or nil.
func embeddedWriter(w http.ResponseWriter) http.ResponseWriter {
	wrapper := reflect.Indirect(reflect.ValueOf(w))
	if wrapper.Kind() != reflect.Struct {
		return nil
	}
	for field, value := range wrapper.Fields() {
		if field.Anonymous && field.IsExported() {
			if inner, ok := reflect.TypeAssert[http.ResponseWriter](value); ok {
				return inner
			}
		}
	}
	return nil
}
