// The fault harness adds this file to package time, and makes Now add *skew. Go reads the
// clock without the C library, so no preloaded library can do that.
package time

import (
	"syscall"
	"unsafe"
)

// skew lies in the file "clock" of the working directory, so it can change while the program runs,
// and the processes that this one starts share it.
var skew = func() *Duration {
	file, err := syscall.Open("clock", syscall.O_RDONLY, 0)
	if err != nil {
		panic(err)
	}
	defer syscall.Close(file)
	mapped, err := syscall.Mmap(file, 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		panic(err)
	}
	return (*Duration)(unsafe.Pointer(&mapped[0]))
}()

func skewed(sec int64, nsec int32) (int64, int32) {
	total := sec*1e9 + int64(nsec) + int64(*skew)
	return total / 1e9, int32(total % 1e9)
}
