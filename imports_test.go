package timer_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheLibraryLinksOnlyGoRedisAndTheCronParser(t *testing.T) {
	t.Parallel()
	linked := func(field string, packages ...string) []string {
		args := append([]string{"list", "-deps", "-f", "{{if .Module}}{{" + field + "}}{{end}}"}, packages...)
		out, err := exec.CommandContext(t.Context(), "go", args...).Output()
		require.NoError(t, err)
		return strings.Fields(string(out))
	}
	const module = "github.com/timer/timer"
	allowed := linked(".Module.Path", "github.com/redis/go-redis/v9", "github.com/netresearch/go-cron")
	assert.Subset(t, append(allowed, module), linked(".Module.Path", ".", "./tasks"))
	assert.NotContains(t, linked(".ImportPath", "."), module+"/internal/queue")
	assert.NotContains(t, linked(".Module.Path", "./tracing"), "go.opentelemetry.io/otel/sdk")
	assert.NotContains(t, linked(".Module.Path", "./server", "./dashboard", "./metrics", "./cmd/timerd"), "go.opentelemetry.io/otel")
}
