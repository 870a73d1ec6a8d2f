package server_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/server"
)

func TestAJobThatMeantLaterNeverRunsNow(t *testing.T) {
	each(t, func(_ *testing.T, w world) {
		s := w.serve(server.Config{})
		for body, cause := range map[string]string{
			``:                                     "body is empty",
			" \r\n":                                "body is empty",
			`{"exec_time":null}`:                   "exec_time is null",
			`{"delay":null}`:                       "delay is null",
			`{"exec_time":0,"delay":null}`:         "delay is null",
			`{"exec_time":3600}`:                   "exec_time 3600",
			`{"exec_time":-1}`:                     "exec_time -1",
			`{"exec_time":"20300131"}`:             "exec_time 20300131",
			`{"exec_time":47514.375}`:              "exec_time 47514.375",
			`{"exec_time":978307199}`:              "past",
			`{"exec_time":"1970-01-01T01:00:00Z"}`: "2001",
			`{"exec_time":"0030-01-31T09:00:00Z"}`: "2001",
			`{"exec_time":"0001-01-01T00:00:00Z"}`: "2001",
			`{"delay":"3M"}`:                       "minutes or months",
			`{"delay":"1 M 2 d"}`:                  "minutes or months",
			`{"delay":"1M 2H 3M"}`:                 "minutes or months",
			`{"exec_time":0,"run_at":4000000000}`:  "run_at",
			`{"start":"2999-01-01T00:00:00Z"}`:     "start",
			`{"hold":"1h"}`:                        "hold",
			`{"opts":{"delay":5000}}`:              "opts.delay",
		} {
			s.refused(400, cause, "POST /api/enqueue", body)
		}
		for _, field := range []string{
			"timestamp", "run_at", "runAt", "RUNAT", "delay_seconds", "delayMs", "eta", "countdown", "when", "in", "scheduled_for",
			"execute_at", "not_before", "ScheduleTime", "cron", "dealy", "dely", "exec_tme", "exectiem", "date",
			"run_on", "sendOn", "next_run", "exec", "deadline", "duration", "hour", "weeks",
		} {
			s.refused(400, `\"`+field+`\" is not known`, "POST /api/enqueue", `{"data":1,"`+field+`":"60"}`)
		}
		s.refused(400, `\"delay\" is not read from the query`, "POST /api/enqueue?delay=1h", `{}`)
		s.refused(400, "exec_time", "POST /api/enqueue?queue=default&exec_time=4000000000", `{}`)
		s.refused(400, "X-Delay", "POST /api/enqueue", `{}`, "X-Delay", "60")
		s.refused(400, "timestamp is null", "POST /task/c", `{"key":1,"timestamp":null}`)
		s.refused(400, "minutes or months", "POST /task/c", `{"key":1,"delay":"3M"}`)
		s.noJob("")
	})
}

func TestAJobThatMeansNowOrHasItsTimeIsTaken(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{})
		now := []string{
			`{}`, `{"exec_time":0}`, `{"exec_time":978307200}`, `{"delay":0}`, `{"delay":"0s","exec_time":null}`,
			`{"exec_time":1700000000,"delay":null}`, `{"exec_time":"0001-01-01T00:00:00Z","delay":"0s"}`,
			`{"delay":"0s","timestamp":1}`, `{"data":{"run_at":4000000000}}`, `{"run_at":null,"delay_seconds":0}`,
			`{"id":7,"priority":1,"created_at":1700000000,"timeout":5,"relay":"a","format":"b","joined":"1999-01-01","user_id":4070941200,"retry_delay":3,"meta":{"user":1}}`,
		}
		for _, body := range now {
			s.ok("POST /api/enqueue?Queue=default&source=app", body, "X-Delay-Timeout", "10")
		}
		s.enqueue("", `{"execTime":4000000000}`)
		assert.Len(t, s.poll(""), len(now))
	})
}

func TestAWholeNumberIsOneKeyHoweverItIsWritten(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{})
		for _, key := range []string{`1000`, `1000.0`, `1e3`, `1.000E+3`, `10000e-1`} {
			s.ok("POST /task/c", `{"key":`+key+`,"timestamp":4000000000}`)
			assert.Regexp(t, `^cate="c" key=1000 [^\n]*\n$`, s.ok("GET /tasks", ""))
			s.ok("DELETE /task/c", `{"key":`+key+`}`)
		}
		for key, cause := range map[string]string{
			`0.0`: "must not be 0", `1.0000000000000000001`: "whole number", `1e-999999999`: "must not be 0",
			`1e999999999`: "whole number", `9.007199254740993e15`: "lost digits",
		} {
			s.refused(400, cause, "POST /task/c", `{"key":`+key+`,"delay":"1h"}`)
		}
		assert.Empty(t, s.ok("GET /tasks", ""))
	})
}

func TestABodyThatIsNotJSONIsNamedForWhatItIs(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		var zipped bytes.Buffer
		zip := gzip.NewWriter(&zipped)
		_, _ = io.WriteString(zip, `{"delay":"1h"}`)
		require.NoError(t, zip.Close())
		s := w.serve(server.Config{})
		for body, cause := range map[string]string{
			zipped.String():               "gzip",
			"delay=1h&data=1":             "a form",
			"%7B%22delay%22%3A1%7D":       "percent-encoded",
			"--edge\r\nContent-Type: a/b": "multipart",
			"\xff\xfe{\x00}\x00":          "UTF-16",
			"{\x00}\x00":                  "UTF-16",
			"'{delay:1h}'":                "single quotes",
			`<job delay="1h"/>`:           `starts with \"<\"`,
		} {
			for _, route := range []string{"POST /api/enqueue", "POST /task/c", "POST /handler/c", "PUT /api/schedules/s"} {
				s.refused(400, cause, route, body)
			}
		}
	})
}
