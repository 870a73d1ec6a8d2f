package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"
)

// confFile is the configuration file of delay-tasks.
type confFile struct {
	Host       *string     `json:"listen-host"` // empty is every interface
	Port       json.Number `json:"listen-port"`
	Attempts   json.Number `json:"cb-retry-times"`
	SavingHome string      `json:"saving-home"`
}

// applyConfFile fills in the settings that no flag or variable has given.
func (c *serveCommand) applyConfFile(log *slog.Logger) error {
	if c.ConfFile == "" {
		return nil
	}
	text, err := os.ReadFile(c.ConfFile)
	if err != nil {
		return usageErrorf("CONF_FILE: %w", err)
	}
	var conf confFile
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &conf); err != nil {
		return usageErrorf("CONF_FILE %s: %w", c.ConfFile, err)
	}
	if c.Listen == "" {
		host := defaultHost
		if conf.Host != nil {
			host = strings.Trim(*conf.Host, " []")
		}
		c.Listen = net.JoinHostPort(host, cmp.Or(conf.Port.String(), defaultPort))
	}
	attempts, err := strconv.Atoi(cmp.Or(conf.Attempts.String(), "0"))
	if err != nil || attempts < 0 {
		return usageErrorf("CONF_FILE %s: cb-retry-times %s is not a number of attempts", c.ConfFile, conf.Attempts)
	}
	if c.MaxAttempts == nil && attempts > 0 {
		c.MaxAttempts = &attempts
	}
	if conf.SavingHome != "" {
		log.Info("saving-home is not used: Redis holds the tasks", "saving-home", conf.SavingHome)
	}
	return nil
}
