package webhook

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// MaxURL is the length, in bytes, of the longest URL.
const MaxURL = 4096

// A Target is a URL that is fit to get webhooks.
type Target struct {
	url  *url.URL
	port uint16
}

// ParseTarget parses an http or https URL. Its errors never quote the text,
// which may hold a password.
func ParseTarget(text string) (Target, error) {
	if len(text) > MaxURL {
		return Target{}, fmt.Errorf("the URL has %d bytes; the limit is %d", len(text), MaxURL)
	}
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		return Target{}, errors.New("not a valid URL; check its host and port, and percent-encode special characters in a password")
	}
	t := Target{url: u}
	switch u.Scheme {
	case "http":
		t.port = 80
	case "https":
		t.port = 443
	default:
		return Target{}, errors.New("the URL must start with http:// or https://")
	}
	if u.Hostname() == "" {
		return Target{}, errors.New("the URL has no host")
	}
	if port := u.Port(); port != "" {
		var ok bool
		t.port, ok = parsePort(port)
		if !ok {
			return Target{}, errors.New("the URL's port is not between 1 and 65535")
		}
	}
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20") // it would end the request line
	return t, nil
}

// Host returns the host and port, in one spelling. It is safe to print, which a
// path or query may not be.
func (t Target) Host() string {
	if t.url.Port() != "" {
		return strings.ToLower(t.url.Host)
	}
	return net.JoinHostPort(canonicalName(t.url.Hostname()), strconv.Itoa(int(t.port)))
}

// Path returns the path, without the query.
func (t Target) Path() string { return t.url.Path }

// Redact returns a URL that ParseTarget took, with its password masked.
func Redact(text string) string {
	if !strings.Contains(text, "@") {
		return text
	}
	t, err := ParseTarget(text)
	if err != nil {
		return "(not a URL)"
	}
	if _, has := t.url.User.Password(); !has {
		return text
	}
	return t.url.Redacted()
}

// IsRedacted reports whether a URL has the mask of [Redact] for its password.
func IsRedacted(text string) bool {
	t, err := ParseTarget(text)
	if err != nil {
		return false
	}
	password, _ := t.url.User.Password()
	return password == "xxxxx"
}
