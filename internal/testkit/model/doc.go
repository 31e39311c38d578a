// Package model is a test kit: random timelines of calls, and a naive model
// that says what their answers must be.
//
// [Timelines] draws a timeline, which is plain data. [Play] runs it on a store
// and returns the answers. [Verify] holds those against the model, which shares
// no arithmetic with package core: it counts in exact fractions, logs every
// charge and finds midnight by searching. Two stores are compared by playing one
// timeline on both:
//
//	seeded.Check(t, 200, func(t *rapid.T) {
//		timeline := model.Timelines().Draw(t, "timeline")
//		require.Equal(t, model.Play(t, timeline, newMemory), model.Play(t, timeline, newOther))
//	})
package model
