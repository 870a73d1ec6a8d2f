// Package faults is the fault harness. Its tests run real processes against real Redis servers,
// harm both as a seed dictates, and hold the history against the library's guarantees.
// docs/guarantees.md gives the commands, the faults and the rules.
package faults
