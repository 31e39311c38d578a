// Package overload lets a store tell a limiter that a failure is no outage.
package overload

import "errors"

// Err says that a call timed out through no fault of the store: behind other calls of
// its own key, or in a pause of this process. No FailureMode admits such a request. If
// one did, a client could switch its limit off by sending enough at once.
var Err = errors.New("no decision in time")
