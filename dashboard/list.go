package dashboard

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/timer/timer/internal/display"
)

const pageSize = 50

// A pager is one page's share of a list.
type pager struct {
	Offset, End, Total int
	Previous, Next     string // links; empty at the ends
}

// paginate finds the page at an address. Past the end of the list, that is the last.
func paginate(at address, total int) pager {
	page := min(at.Page, max(total-1, 0)/pageSize)
	p := pager{Offset: page * pageSize, End: min((page+1)*pageSize, total), Total: total}
	if page > 0 {
		p.Previous = at.onPage(page - 1).ListURL()
	}
	if p.End < total {
		p.Next = at.onPage(page + 1).ListURL()
	}
	return p
}

// Range says which entries the page has.
func (p pager) Range() string {
	return display.Count(p.Offset+1) + "–" + display.Count(p.End) + " of " + display.Count(p.Total)
}

// matcher returns a test for names that have every word of a search, in any case.
func matcher(search string) func(name string) bool {
	words := strings.Fields(strings.ToLower(search))
	return func(name string) bool {
		if len(words) > 0 {
			name = strings.ToLower(display.Text(name) + " " + label(name))
		}
		for _, word := range words {
			if !strings.Contains(name, word) {
				return false
			}
		}
		return true
	}
}

// A tile is a count, which may link to what it counts.
type tile struct {
	Label   string
	Count   int
	Tone    tone
	URL     string
	Current bool
}

// A part is a share of a list that has a tile.
type part[T any] struct {
	name, label string
	tone        tone
	has         func(*T) bool
}

// filterByPart keeps the entries of the part that an address shows, and counts every part.
func filterByPart[T any](at address, list []T, parts []part[T]) ([]T, []tile) {
	tiles, shown := make([]tile, len(parts)), parts[0]
	for i, p := range parts {
		tiles[i] = tile{Label: p.label, Tone: p.tone, URL: at.Showing(p.name).URL(), Current: at.Show == p.name}
		for j := range list {
			if p.has(&list[j]) {
				tiles[i].Count++
			}
		}
		if tiles[i].Current {
			shown = p
		}
	}
	kept := list[:0]
	for i := range list {
		if shown.has(&list[i]) {
			kept = append(kept, list[i])
		}
	}
	return kept, tiles
}

// pageOfList returns the entries of a list that its page shows. The one that was just acted
// on is pinned: it stays in its row, also if it now belongs elsewhere.
func pageOfList[T any](f *frame, list []T, parts []part[T], addressOf func(T) address) ([]T, []tile, pager) {
	isPinned := func(entry T) bool { return f.pinned != "" && f.At.Row > 0 && addressOf(entry).pin() == f.pinned }
	var pinned []T
	if i := slices.IndexFunc(list, isPinned); i >= 0 {
		pinned = append(pinned, list[i])
	}
	list, tiles := filterByPart(f.At, list, parts)
	if len(pinned) > 0 {
		list = slices.DeleteFunc(list, isPinned)
		page := paginate(f.At, len(list)+1)
		list = slices.Insert(list, min(page.Offset+f.At.Row-1, len(list)), pinned...)
	}
	page := paginate(f.At, len(list))
	return list[page.Offset:page.End], tiles, page
}

// Focused reports whether a row, from 0, of so many is the one that someone comes back to.
func (f *frame) Focused(row, rows int) bool { return row+1 == min(f.At.Row, rows) }

// fetchEach fetches something for each entry and its row, from 1, a few at a time: one by one, a page
// would wait for a round trip per row, and all at once it would take the
// application's connections.
func fetchEach[T, R any](list []T, fetch func(row int, entry T) (R, error)) ([]R, error) {
	const atOnce = 8
	results, errs := make([]R, len(list)), make([]error, atOnce)
	var wg sync.WaitGroup
	for worker := range min(atOnce, len(list)) {
		wg.Go(func() {
			for i := worker; i < len(list) && errs[worker] == nil; i += atOnce {
				results[i], errs[worker] = fetch(i+1, list[i])
			}
		})
	}
	wg.Wait()
	return results, cmp.Or(errs...)
}

// A searchBox is the form that searches the list at an address.
type searchBox struct {
	At     address
	Prompt string
}

// Search returns the page's search form.
func (f *frame) Search(prompt string) searchBox { return searchBox{f.At, prompt} }
