// Package keyfuncs says who a request is counted against. A [Func] goes into an
// adapter's Config.Key, and works the same in every framework.
//
// The default, [IP], is the connection's peer and believes no header. Behind a
// proxy that is the proxy, so name it, and [ClientIP] reads what it forwards:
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
