// Package dashboard tests the dashboard in Chromium, as timerd serves it from a real Redis.
package dashboard
