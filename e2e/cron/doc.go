// Package cron tests real timerd cron processes on a real Redis.
package cron
