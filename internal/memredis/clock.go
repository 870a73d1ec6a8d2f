package memredis

import "time"

// StopClock makes TIME say t, until the next call. The zero time lets it run again.
func (s *Server) StopClock(t time.Time) { s.redis.SetTime(t) }
