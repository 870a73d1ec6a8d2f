//go:build unix && !linux

package command

// members lists nothing without Linux's /proc, so a session is only its first group.
func (session) members() (members []member, listed bool) { return nil, false }
