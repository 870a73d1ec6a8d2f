package calendar

import (
	"errors"
	"fmt"
	"path"
	"time"
)

// ErrZone is wrapped by the error for a zone that this process cannot load.
var ErrZone = errors.New("unknown time zone")

var zones cache[string, time.Location]

// LoadZone is time.LoadLocation, but reads each zone's file once.
func LoadZone(name string) (*time.Location, error) {
	return zones.get(name, func() (*time.Location, error) {
		loc, err := time.LoadLocation(name)
		if err != nil || name != "" && name != path.Clean(name) {
			return nil, fmt.Errorf("%w %s: use an IANA name with its capitals, like Europe/Berlin, "+
				"and import time/tzdata if the machine has no zone files", ErrZone, quote(name))
		}
		return loc, nil
	})
}
