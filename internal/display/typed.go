package display

import (
	"slices"
	"strings"
)

// Readings returns the names that a person may mean by what they have typed, likeliest
// first: itself, what it was before [Text] escaped it, and that without spaces around it.
func Readings(typed string) []string {
	return slices.Compact([]string{typed, Unescape(typed), Unescape(strings.TrimSpace(typed))})
}

// OneTypoApart reports whether a and b differ by at most one character that was
// added, dropped or changed, or by two that were swapped.
func OneTypoApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}
