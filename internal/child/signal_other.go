//go:build !unix

package child

const noSignals = "child: this test needs Unix signals"

// Freeze panics: this system has no SIGSTOP.
func (*Process) Freeze() { panic(noSignals) }

// Thaw panics: this system has no SIGCONT.
func (*Process) Thaw() { panic(noSignals) }

// Terminate panics: this system has no SIGTERM.
func (*Process) Terminate() { panic(noSignals) }
