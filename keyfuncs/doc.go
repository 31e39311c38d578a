// Package keyfuncs says who a request is counted against. A [Func] goes into an
// adapter's Config.Key, and works the same in every framework.
//
// The default, [IP], is the client's address. It follows the proxies that Gin, Echo or Fiber
// was told to trust, and believes no other header. On net/http, name them with [ClientIP]:
//
//	keyfuncs.MustClientIP(keyfuncs.IPConfig{Trusted: []string{"10.0.0.0/8"}})
//
// A client chooses its own headers, query and cookies, and gets a new budget
// with each new value. So [Header], [Query], [Cookie] and [BearerToken] belong
// after authentication, with a limit by address before it. Better still is
// [Value], for the account that authentication stored.
//
// Keys are plain, so that support staff can spell them: "198.51.100.7",
// "2001:db8:1:2::/64", or the value itself.
package keyfuncs
