package timer

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
)

// One more word would put either in the allocator's next size class.
func TestATimerAndItsCalendarStaySmall(t *testing.T) {
	t.Parallel()
	assert.LessOrEqual(t, unsafe.Sizeof(Timer{}), uintptr(224))
	assert.LessOrEqual(t, unsafe.Sizeof(wallClock{}), uintptr(64))
}
