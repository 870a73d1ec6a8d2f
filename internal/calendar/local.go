package calendar

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// CheckLocal returns an error if loc is [time.Local] and the variable TZ names no zone.
// Go then takes UTC for the local zone, and says nothing.
func CheckLocal(loc *time.Location) error {
	name := strings.TrimPrefix(os.Getenv("TZ"), ":")
	if loc != time.Local || name == "UTC0" || isZone(name) {
		return nil
	}
	return fmt.Errorf("the local time zone is unknown, since TZ is %s: set that to an IANA name, like Europe/Berlin", quote(name))
}

// isZone takes a name or a file, as TZ does.
func isZone(name string) bool {
	if !filepath.IsAbs(name) {
		_, err := time.LoadLocation(name)
		return err == nil
	}
	data, err := os.ReadFile(name)
	if err == nil {
		_, err = time.LoadLocationFromTZData(name, data)
	}
	return err == nil
}
