package redistest

import "github.com/redis/go-redis/v9/logging"

// go-redis logs each dial that fails. Tests cut the network on purpose, and those
// lines would bury the one that says which test has failed.
func init() { logging.Disable() }
