package semaphore_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/timer/timer/internal/semaphore"
)

func TestPlacesAreGivenInOrderToThoseWhoStillWait(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := semaphore.New(2)
		var admitted []int
		var tickets []*semaphore.Ticket
		enter := func() {
			n := len(tickets)
			tickets = append(tickets, g.Enter(func() { admitted = append(admitted, n) }))
			synctest.Wait()
		}
		for range 6 {
			enter()
		}
		assert.Equal(t, []int{0, 1}, admitted)
		assert.False(t, tickets[0].Withdraw(), "it has its place")
		assert.True(t, tickets[2].Withdraw())
		for _, n := range []int{3, 0, 0} {
			tickets[n].Leave()
			synctest.Wait()
		}
		assert.Equal(t, []int{0, 1, 4}, admitted)
		assert.True(t, tickets[4].Inside())

		for _, n := range []int{5, 4, 1} {
			tickets[n].Leave()
		}
		for range 3 {
			enter()
		}
		assert.Equal(t, []int{0, 1, 4, 6, 7}, admitted)
	})
}
