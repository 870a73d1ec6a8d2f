package main

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARatioAboveOneIsInOurFavour(t *testing.T) {
	b := &bench{out: &results{}}
	b.report(
		row{unit: perSecond, ours: 300, peer: "p", theirs: 100, target: times(3)},
		row{unit: perSecond, ours: 100, peer: "p", theirs: 200, target: times(0.9)},
		row{unit: nanoseconds, ours: 100, peer: "p", theirs: 400, target: times(3)},
		row{unit: nanoseconds, ours: 400, peer: "p", theirs: 100, target: times(1 / 1.3)},
		row{unit: inBytes, ours: 257, target: atMost(256)},
		row{unit: count, ours: 0, peer: "p", theirs: 7, target: exactly(0)},
	)
	var ratios []float64
	var verdicts []string
	for _, l := range b.out.Lines {
		ratios, verdicts = append(ratios, l.Ratio), append(verdicts, l.Verdict)
	}
	assert.Equal(t, []float64{3, 0.5, 4, 0.25, 0, 0}, ratios)
	assert.Equal(t, []string{met, missed, met, missed, missed, met}, verdicts)

	var out strings.Builder
	require.NoError(t, b.out.printJSON(&out))
	require.NoError(t, b.out.printTable(&out))
	assert.Regexp(t, `100 ns +p +400 ns +4× +≥ 3× +met`, out.String())
}

func TestFiguresHaveThreeDigits(t *testing.T) {
	assert.Equal(t, "1M/s", perSecond.format(999_999))
	assert.Equal(t, "1.23 ms", nanoseconds.format(1_234_567))
	assert.Equal(t, "139 s", nanoseconds.format(float64(139*time.Second)))
	assert.Equal(t, "12345", count.format(12345))
}

func TestSidesTakeTurnsAndGiveMedians(t *testing.T) {
	b := &bench{ctx: t.Context(), settings: settings{repeat: 3}}
	order := ""
	giving := func(name string, values ...float64) side {
		return side{name, func() (figures, error) {
			b.cleanup(func() { order += name })
			value := values[0]
			values = values[1:]
			return figures{"x": value}, nil
		}}
	}
	got, err := b.alternate(giving("a", 9, 1, 2), giving("b", 5, 7, 6))
	require.NoError(t, err)
	assert.Equal(t, "abbaab", order)
	assert.Equal(t, map[string]figures{"a": {"x": 2}, "b": {"x": 6}}, got)

	got, err = b.interleave(2, giving("a", 1, 3, 50, 70, 4, 6))
	require.NoError(t, err)
	assert.Equal(t, map[string]figures{"a": {"x": 5}}, got)
}

func TestThroughputMakesEachCallOnceAndStopsAtAnError(t *testing.T) {
	var sum atomic.Int64
	_, err := throughput(t.Context(), 7, 100, func(i int) error { sum.Add(int64(i)); return nil })
	require.NoError(t, err)
	assert.EqualValues(t, 4950, sum.Load())

	broken := errors.New("broken")
	_, err = throughputFor(t.Context(), 7, time.Hour, func(i int) error {
		if i == 50 {
			return broken
		}
		return nil
	})
	require.ErrorIs(t, err, broken)
}

func TestScenariosAreChosenByNameOrGroup(t *testing.T) {
	all := []scenario{{name: "limit/hot"}, {name: "limit/lone"}, {name: "limitless"}}
	got, err := choose(all, []string{"Limit"})
	require.NoError(t, err)
	assert.Equal(t, all[:2], got)
	_, err = choose(all, []string{"limitless", "lim"})
	require.ErrorContains(t, err, `"lim"`)
}
