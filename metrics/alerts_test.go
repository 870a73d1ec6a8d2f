package metrics_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/metrics"
)

var metricName = regexp.MustCompile(`\btimer_[a-z_]+[a-z]\b`)

func metricsIn(t *testing.T, file string) []string {
	t.Helper()
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return metricName.FindAllString(string(text), -1)
}

func TestTheAlertsAndTheManualNameTheMetricsThatExist(t *testing.T) {
	t.Parallel()
	descriptions := make(chan *prometheus.Desc, 100)
	metrics.New().Describe(descriptions)
	close(descriptions)
	var exist []string
	for d := range descriptions {
		exist = append(exist, metricName.FindString(d.String()))
	}
	require.NotEmpty(t, metricsIn(t, "alerts.yml"))
	assert.Subset(t, exist, metricsIn(t, "alerts.yml"))
	assert.Subset(t, exist, metricsIn(t, "../docs/operations.md"))
	assert.Subset(t, metricsIn(t, "../docs/operations.md"), exist)
}
