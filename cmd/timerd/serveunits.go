package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A byteSize is a flag such as 256MiB. All its units are powers of two.
type byteSize int64

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *byteSize) UnmarshalText(text []byte) error {
	parts := regexp.MustCompile(`^ *(\d{1,6}(?:\.\d+)?) *([KMG])I?B? *$`).FindStringSubmatch(strings.ToUpper(string(text)))
	if parts == nil {
		return fmt.Errorf("%q is not a size with a unit, such as 256MiB or 1GiB", text)
	}
	n, err := strconv.ParseFloat(parts[1], 64)
	*s = byteSize(n * map[string]float64{"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}[parts[2]])
	return err
}

// A longDuration is a flag that may also be in days.
type longDuration time.Duration

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *longDuration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(strings.TrimSpace(string(text)))
	if parts := regexp.MustCompile(`^ *(\d{1,5}) *d(ays?)? *$`).FindSubmatch(text); parts != nil {
		days, _ := strconv.Atoi(string(parts[1]))
		parsed = time.Duration(days) * 24 * time.Hour
		err = nil
	}
	if err != nil {
		return fmt.Errorf("%q is not a duration such as 12h or 7d", text)
	}
	*d = longDuration(parsed)
	return nil
}
