package redistest

import "testing"

// SkipIfServerIsChosen is for the half of a test that runs on miniredis in real time. As in Each,
// that is skipped if the environment chooses the real server.
func SkipIfServerIsChosen(t *testing.T) {
	t.Helper()
	if serverIsChosen() {
		t.Skip("only the chosen server is tested")
	}
}
