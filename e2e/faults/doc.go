// Package faults is the fault harness. Its tests run real processes against real Redis servers,
// harm both as a seed dictates, and hold the history against the library's guarantees.
//
//	go test ./faults                                                two seeds on each topology
//	go test ./faults -v -parallel 6 -timeout 0 -seeds 10            ten on each
//	go test ./faults -v -run Faults/cluster -seed 7 -seeds 1        one of them again
//	go test ./faults -v -run Faults/single -fault freeze-holder     one kind of fault only
//	go test ./faults -v -parallel 3 -timeout 0 -seeds 1 -soak 15m   a soak
//
// A seed fixes the faults, their order and the work, but not the system's scheduling. A run that
// fails keeps its history and logs, and says where.
package faults
