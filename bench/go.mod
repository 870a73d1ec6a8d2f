module github.com/timer/timer/bench

go 1.26.0

replace github.com/timer/timer => ../

require (
	github.com/redis/go-redis/v9 v9.24.1
	github.com/timer/timer v0.0.0-00010101000000-000000000000
)

require (
	github.com/alicebob/miniredis/v2 v2.40.0 // indirect
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/yuin/gopher-lua v1.1.1 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)
