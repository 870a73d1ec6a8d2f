package turn

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scramble gives most fields of a struct a value. It goes by reflection, so that
// a field that is added to the state and not to the stored body fails the test.
func scramble(t *testing.T, rng *rand.Rand, v reflect.Value) {
	t.Helper()
	for _, field := range v.Fields() {
		if rng.IntN(3) == 0 {
			continue
		}
		switch p := field.Addr().Interface().(type) {
		case *bool:
			*p = true
		case *int:
			*p = rng.IntN(1000) - 1
		case *string:
			*p = []string{"host:1", `a "b" \ n1 f`, "two\nlines\x00", "Zürich \xff", " "}[rng.IntN(5)]
		case *[]int64:
			*p = []int64{rng.Int64(), 0, -1}[:1+rng.IntN(3)]
		case *time.Time:
			nanos := []int64{0, 1, 500_000_000, rng.Int64N(1e9)}[rng.IntN(4)]
			*p = time.Unix(rng.Int64N(3e11)-5e10, nanos).UTC()
		case **claim:
			*p = &claim{}
			scramble(t, rng, field.Elem())
		default:
			require.Failf(t, "unknown type of field", "%T", p)
		}
	}
}

func TestEveryStateIsReadBackExactly(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for range 2000 {
		s := &state{Last: hour(1)}
		scramble(t, rng, reflect.ValueOf(s).Elem())
		require.Equal(t, s, decodeState(s.encode()), s.encode())
	}
}

func TestADamagedBodyIsRefused(t *testing.T) {
	for _, body := range []string{
		"", " ", "x", "{}", "-62135596800", "99999999999999999", "1.x", "1.-5", "1.0000000001", "1 ", "1\n", "1 z", "1 fx", "1 f f",
		"1 d1 p0", "1 p", "1 t0", "1 c a", "1 c a9999999999", "1 w", `1 w"open`, `1 w"a"b`, "1 l", "1 l1,",
	} {
		assert.Nil(t, decodeState(body), "%q", body)
	}
}
