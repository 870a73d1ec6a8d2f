package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"slices"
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
func (cmd *serveCommand) applyConfFile(log *slog.Logger) error {
	if cmd.ConfFile == "" {
		return nil
	}
	text, err := os.ReadFile(cmd.ConfFile)
	if err != nil {
		return usageErrorf("CONF_FILE: %w", err)
	}
	conf, err := parseConfFile(text, log)
	if err != nil {
		return usageErrorf("CONF_FILE %s: %w", cmd.ConfFile, err)
	}
	if cmd.Listen == "" {
		host := defaultHost
		if conf.Host != nil {
			host = strings.Trim(*conf.Host, " []")
		}
		cmd.Listen = net.JoinHostPort(host, cmp.Or(conf.Port.String(), defaultPort))
	}
	attempts, err := strconv.Atoi(cmp.Or(conf.Attempts.String(), "0"))
	if err != nil || attempts < 0 {
		return usageErrorf("CONF_FILE %s: cb-retry-times %s is not a number of attempts", cmd.ConfFile, conf.Attempts)
	}
	if cmd.MaxAttempts == nil && attempts > 0 {
		cmd.MaxAttempts = &attempts
	}
	if conf.SavingHome != "" {
		log.Info("saving-home is not used: Redis holds the tasks", "saving-home", conf.SavingHome)
	}
	return nil
}

// parseConfFile refuses a known field that is misspelt, and logs those that it does not know.
func parseConfFile(text []byte, log *slog.Logger) (conf confFile, err error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if bytes.IndexByte(text[:min(len(text), 4)], 0) >= 0 {
		return conf, errors.New("it is in UTF-16; save it as UTF-8")
	}
	var fields map[string]json.RawMessage
	err = json.Unmarshal(text, &fields)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		before := text[:max(syntax.Offset-1, 0)]
		return conf, fmt.Errorf("line %d is not valid JSON: %w", 1+bytes.Count(before, []byte("\n")), err)
	}
	if err != nil {
		return conf, errors.New("it must hold a JSON object")
	}
	known := []string{"listen-host", "listen-port", "cb-retry-times", "saving-home"}
	letters := strings.NewReplacer("-", "", "_", "", " ", "", ".", "").Replace
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		i := slices.IndexFunc(known, func(field string) bool { return strings.EqualFold(letters(field), letters(name)) })
		switch {
		case i < 0:
			log.Warn("CONF_FILE has a field that is not used", "field", name)
		case !strings.EqualFold(name, known[i]):
			return conf, fmt.Errorf("the field %q is not known; write %q", name, known[i])
		case json.Unmarshal(fmt.Appendf(nil, "{%q:%s}", known[i], fields[name]), &conf) != nil:
			return conf, fmt.Errorf("%s cannot be %.40s", known[i], fields[name])
		}
	}
	return conf, nil
}
