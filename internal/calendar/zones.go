package calendar

import (
	"errors"
	"fmt"
	"path"
	"sync"
	"time"
)

// ErrZone is wrapped by the error for a zone that this process cannot load.
var ErrZone = errors.New("unknown time zone")

// maxZones is above the number of zones. Only odd spellings of their names can reach it.
const maxZones = 1000

var zones struct {
	sync.Mutex
	byName map[string]*time.Location
}

// LoadZone is time.LoadLocation, but reads each zone's file once.
func LoadZone(name string) (*time.Location, error) {
	zones.Lock()
	loc := zones.byName[name]
	zones.Unlock()
	if loc != nil {
		return loc, nil
	}
	loc, err := time.LoadLocation(name)
	if err != nil || name != "" && name != path.Clean(name) {
		return nil, fmt.Errorf("%w %s: use an IANA name with its capitals, like Europe/Berlin, "+
			"and import time/tzdata if the machine has no zone files", ErrZone, quote(name))
	}
	zones.Lock()
	defer zones.Unlock()
	if zones.byName == nil || len(zones.byName) >= maxZones {
		zones.byName = make(map[string]*time.Location)
	}
	zones.byName[name] = loc
	return loc, nil
}
