// Package overload lets a store tell a limiter that a failure is no outage.
package overload

import "errors"

// Err says that a call timed out behind other calls of its own key, while the store
// was answering. No FailureMode admits such a request: if one did, a client could
// switch its limit off by sending enough at once.
var Err = errors.New("the key has more calls waiting than the store can answer in time")
