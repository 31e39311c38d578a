// Package adapter is the one middleware behind all of Sluice's adapters: it skips,
// finds the key and cost, decides, waits, writes headers and counts. You need it only
// to add a framework. An adapter translates, and decides nothing.
//
// # Adding a framework
//
// Make one [Engine] for each mounted middleware, with [New]. For each request:
//
//  1. Describe it in an [Exchange], and call [Engine.Admit].
//  2. If that returns a refusal, send it and stop. Its headers are set already.
//  3. If it returns no [Pass], call the handler. Nothing more is needed.
//  4. Otherwise keep [Pass.Ticket] where the handler can find it, and call the
//     handler inside [Pass.Run]. Never leave that out: it frees what the request holds.
//  5. If the framework can send a reply's header before the handler returns, as all on
//     net/http can, tell the pass, or late headers are lost. Give the handler the writer
//     from [Pass.Watch], or call [Pass.Sending] yourself. Set Exchange.Writer too.
//  6. If the framework goes on with a request after the handler has returned, as Fiber
//     does with a stream, call [Pass.Prolong], or the request ends too early. If it
//     hijacks a connection without that writer, call [Pass.Hijacked], and if it then
//     leaves that open, use [AfterClose].
//  7. So that a request which a gate sheds spends no quota, keep a [Pass.Refundable] pass
//     with the request, and set Config.Kept.
//  8. On a server other than net/http's, set Exchange.ID and Exchange.ReadTimeout.
//
// To offer all that our adapters do, also wrap [NewCheck] and [KeyFunc], and on net/http
// call the user's OnRefused through [WithStatus]. Package nethttp is the shortest model.
//
// Key functions see the request as a [keyfuncs.Request]. On net/http that is an
// [HTTPRequest]; embed it in a type of your own to replace Route or Value. On another
// server, embed [RequestBase] and write the methods. The example does the latter.
// If the framework has a setting for trusted proxies, write ProxiedClient too, with
// [ClientBehind] or [AskFramework]. The default key then follows that setting.
package adapter
