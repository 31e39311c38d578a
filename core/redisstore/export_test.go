package redisstore

// Uncounted keeps the store from counting the replicas of a limiter. It is for tests
// that count a server's commands or tamper with its next reply, at no known time.
func (s *Store) Uncounted(limiter string) *Store {
	c := &census{}
	c.running.Store(true)
	s.censuses.Store(limiter, c)
	return s
}
