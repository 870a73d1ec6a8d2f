//go:build unix

package faults

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/timer/timer/e2e/internal/workload"
)

// zoneFile is a zone of one offset, in the format of RFC 8536.
func zoneFile(offset time.Duration) []byte {
	file := append([]byte("TZif"), make([]byte, 16)...)
	for _, n := range []int32{0, 0, 0, 0, 1, 4, int32(offset / time.Second)} {
		file = binary.BigEndian.AppendUint32(file, uint32(n))
	}
	return append(file, "\x00\x00TST\x00"...)
}

// addCronHosts adds two instances of timerd cron. A line runs once a minute at most, so their
// crontab has one for each period of the minute, in a zone that is so far behind UTC.
func (r *rig) addCronHosts(job workload.Job) {
	var crontab strings.Builder
	for offset := time.Duration(0); offset < time.Minute; offset += job.Period {
		line := offset.String()
		require.NoError(r.t, os.WriteFile(filepath.Join(r.dir, "Behind"+line), zoneFile(-offset), 0o600))
		fmt.Fprintf(&crontab, "CRON_TZ=Behind%s\n# name: %[1]s\n* * * * * %q %s %[1]s\n", line, program("command"), job.Name)
	}
	file := filepath.Join(r.dir, "crontab")
	require.NoError(r.t, os.WriteFile(file, []byte(crontab.String()), 0o600))
	for i, name := range workload.CronHosts() {
		host := r.newProcess(name, name, "timerd", skews[i+1])
		host.args = func() []string {
			return append(r.timerdFlags(), "cron", file, "--grace", "100ms", "--log-level", "warn", fmt.Sprint("--rerun=", job == workload.CronRerun))
		}
		r.cronHosts = append(r.cronHosts, host)
	}
	r.cron = job
	r.terms.Jobs = append(r.terms.Jobs, job)
}
