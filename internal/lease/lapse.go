package lease

import "time"

// Lapse returns the local time before which a lease cannot lapse, if it is being kept.
// It looks through all of the store's leases.
func (k *Keeper) Lapse(id string, token int64) (at time.Time, kept bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, l := range k.leases {
		if l.claim.Token == token && l.claim.ID == id {
			return l.proven.Add(k.ttl), true
		}
	}
	return time.Time{}, false
}
