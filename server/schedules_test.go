package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/server"
)

type schedule struct {
	ID, Every, Webhook string
	Paused             bool
	Next               []string
	LastSuccess        string `json:"last_success"`
	LastError          string `json:"last_error"`
	Data               json.RawMessage
}

func TestAPolledScheduleRunsEachSlotUntilItIsAcknowledged(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, b *bubble) { // it starts at midnight, on Saturday 1 January 2000
		got := b.do("PUT /api/schedules/report?queue=q", `{"cron":"0 9 * * MON-FRI","zone":"Europe/Berlin","event":"e","data":`+exact+`}`)
		assert.JSONEq(t, `{"id":"report","cron":"0 9 * * MON-FRI","zone":"Europe/Berlin","paused":false,"event":"e","next":[
			"2000-01-03T09:00:00+01:00","2000-01-04T09:00:00+01:00","2000-01-05T09:00:00+01:00","2000-01-06T09:00:00+01:00","2000-01-07T09:00:00+01:00"]}`, got.body)
		time.Sleep(56*time.Hour - 11*time.Second)
		assert.Empty(t, b.poll(t, "?queue=q"))

		first := b.poll(t, "?queue=q", "X-Delay-Lease", "5")
		again := b.poll(t, "?queue=q", "X-Delay-Lease", "5")
		require.Len(t, first, 1)
		require.Len(t, again, 1)
		want := job{UID: first[0].UID, Event: "e", Schedule: "report", Slot: "2000-01-03T08:00:00Z", Receipt: again[0].Receipt, Data: []byte(exact)}
		assert.Equal(t, want, again[0])
		assert.Equal(t, want.Slot, time.Unix(uuid.MustParse(want.UID).Time().UnixTime()).UTC().Format(time.RFC3339))
		assert.JSONEq(t, `{"acknowledged":1}`, b.do("POST /api/ack?queue=q", `{"receipts":["`+want.Receipt+`"]}`).body)
		shown := parse[schedule](t, b.do("GET /api/schedules/report?queue=q", "").body)
		assert.Equal(t, []string{"2000-01-03T08:00:05Z", "", "2000-01-04T09:00:00+01:00", exact}, []string{shown.LastSuccess, shown.LastError, shown.Next[0], string(shown.Data)})
		assert.Empty(t, b.poll(t, "?queue=q"))

		time.Sleep(24 * time.Hour)
		next := b.poll(t, "?queue=q")
		require.Len(t, next, 1)
		assert.Equal(t, "2000-01-04T08:00:00Z", next[0].Slot)
		assert.NotEqual(t, want.UID, next[0].UID)
		assert.Empty(t, b.poll(t, "?queue=q", "X-Delay-Timeout", "60"), "without a lease, the reply ends the slot")
	})
}

func TestAScheduleIsEditedPausedAndEnded(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, b *bubble) {
		time.Sleep(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)))
		put := func(body string) schedule {
			got := b.do("PUT /api/schedules/s", body)
			require.Equal(t, 200, got.status, got.body)
			return parse[schedule](t, got.body)
		}
		slots := func(span time.Duration) (got []string) {
			for end := time.Now().Add(span); time.Now().Before(end); {
				for _, j := range b.poll(t, "", "X-Delay-Timeout", time.Until(end).String()) {
					got = append(got, j.Slot[14:19]+"="+string(j.Data))
				}
			}
			return got
		}
		assert.Equal(t, "1m", put(`{"every":"1 minute","data":1}`).Every)
		assert.Equal(t, []string{"01:00=1", "02:00=1"}, slots(150*time.Second))
		put(`{"every":"60s","data":2,"cron":"","until":0}`)
		assert.Equal(t, []string{"03:00=2"}, slots(time.Minute), "the same rule keeps its place")

		assert.Empty(t, put(`{"every":"1m","paused":true}`).Next)
		assert.True(t, put(`{"every":"1m"}`).Paused, "a start-up's put ends no pause")
		assert.Empty(t, slots(2*time.Minute))
		assert.Equal(t, []string{"2030-01-01T00:06:00Z", "2030-01-01T00:07:00Z"},
			put(`{"every":"1m","data":3,"paused":false,"until":"2030-01-01 01:07+01:00"}`).Next)
		assert.Equal(t, []string{"06:00=3", "07:00=3"}, slots(5*time.Minute))
		assert.Equal(t, 404, b.status("GET /api/schedules/s", ""))

		assert.Empty(t, put(`{"cron":"@yearly","until":"2030-06-01T00:00:00Z"}`).Next, "it ends before its first slot")
		assert.Equal(t, 404, b.status("GET /api/schedules/s", ""))
	})
}

func TestEachSlotOfAWebhookHasOneIDThroughItsAttempts(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		var calls atomic.Int32
		s, e := w.serve(server.Config{}), listen(t, func(w http.ResponseWriter, _ *http.Request) {
			if calls.Add(1) == 1 {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		const path, id = "/api/schedules/a%20%C3%A9", "/schedules/default/a é"
		runNow := func() {
			_, err := s.deliveries.Reset(t.Context(), id, 0)
			require.NoError(t, err)
		}
		s.ok("PUT "+path, `{"every":"1h","webhook":"`+e.URL+`","data":`+exact+`}`, "Traceparent", traceparent)
		runNow()
		first, second := e.next(), e.next()
		assert.Equal(t, []string{exact, "a%20%C3%A9", ""}, []string{first.body, first.Header.Get("Timer-Schedule"), first.Header.Get("Traceparent")})
		for _, name := range []string{"Webhook-Id", "Timer-Slot"} {
			assert.Equal(t, first.Header.Get(name), second.Header.Get(name))
		}
		slot, err := time.Parse(time.RFC3339, first.Header.Get("Timer-Slot"))
		require.NoError(t, err)
		assert.WithinDuration(t, first.at, slot, 20*time.Second)
		s.await(path, 200, "last_success")
		assert.NotContains(t, s.ok("GET "+path, ""), "last_error")

		runNow()
		assert.NotEqual(t, first.Header.Get("Webhook-Id"), e.next().Header.Get("Webhook-Id"))
		assert.Empty(t, s.ok("GET /tasks", ""), "a schedule is no callback")
	})
}

func TestAScheduleThatFailsShowsWhyAndGoesOn(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, e := w.serve(server.Config{}), listen(t, answerWith(http.StatusGone, ""))
		s.ok("PUT /api/schedules/s", `{"every":"100ms","webhook":"`+e.URL+`","webhook_method":"get"}`)
		e.distinct(3)
		s.await("/api/schedules/s", 200, "answered 410")
		assert.JSONEq(t, `{"deleted":true}`, s.ok("DELETE /api/schedules/s", ""))
		assert.JSONEq(t, `{"deleted":false}`, s.ok("DELETE /api/schedules/s", ""))
		s.refused(404, "no schedule", "GET /api/schedules/s", "")
		s.awaitQueue(isEmpty)
	})
}

func TestAScheduleIsOneWithOrWithoutItsWebhookAndQueuesAreApart(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{})
		list := func(query string) (got []string) {
			for _, one := range parse[[]schedule](t, s.ok("GET /api/schedules"+query, "")) {
				got = append(got, fmt.Sprint(one.ID, " ", one.Webhook, " ", one.Paused))
			}
			return got
		}
		assert.Empty(t, list(""))
		s.ok("PUT /api/schedules/a?queue=other", `{"every":"1h","webhook":"http://hooks.test/other"}`)
		s.ok("PUT /api/schedules/b", `{"every":"1h"}`)
		s.ok("PUT /api/schedules/a", `{"every":"1h","paused":true}`)
		s.ok("PUT /api/schedules/a", `{"every":"1h","webhook":"http://ada:hunter2@hooks.test/"}`)
		assert.ElementsMatch(t, []string{"a http://ada:xxxxx@hooks.test/ true", "b  false"}, list(""))
		s.refused(400, "send the password", "PUT /api/schedules/a", s.ok("GET /api/schedules/a", ""))

		s.ok("PUT /api/schedules/a", `{"every":"1h","paused":false}`)
		s.ok("PUT /api/schedules/a", s.ok("GET /api/schedules/a", ""))
		assert.ElementsMatch(t, []string{"a  false", "b  false"}, list(""))
		assert.Equal(t, []string{"a http://hooks.test/other false"}, list("?queue=other"))
	})
}

func TestBadScheduleInputNamesItsFieldAndChangesNothing(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{})
		s.ok("PUT /api/schedules/s", `{"every":"1h","data":1}`)
		before := s.ok("GET /api/schedules", "")
		for body, cause := range map[string]string{
			`{}`:                             "give cron",
			`{"every":null}`:                 "give cron",
			`{"cron":"61 * * * *"}`:          "cron: ",
			`{"cron":5}`:                     "cron must be a string",
			`{"cron":"@daily","every":"1h"}`: "every: ",
			`{"cron":"@daily","zone":"Europe/Berln"}`:         "zone: ",
			`{"cron":"@daily","zone":"Local"}`:                "zone: ",
			`{"cron":"@daily","timezone":"Asia/Tokyo"}`:       "timezone",
			`{"every":"1h","zone":"UTC"}`:                     "zone: ",
			`{"every":60}`:                                    "every 60 has no unit",
			`{"every":"1M"}`:                                  "minutes or months",
			`{"every":"0s"}`:                                  "every must be",
			`{"every":"1us"}`:                                 "every: ",
			`{"every":"1h","until":"2099-01-01 09:00:00"}`:    "until",
			`{"every":"1h","until":4000000000000}`:            "until",
			`{"every":"1h","until":1700000000}`:               "until is in the past",
			`{"every":"1h","paused":"perhaps"}`:               "paused must be",
			`{"every":"1h","webhook":"hooks.test"}`:           "webhook: ",
			`{"every":"1h","webhook_method":"GET"}`:           "needs a webhook",
			`{"cron":"` + strings.Repeat("1,", 600) + `1 *"}`: "limit is 1000",
		} {
			s.refused(400, cause, "PUT /api/schedules/s", body)
		}
		s.refused(400, "zone", "PUT /api/schedules/s?zone=UTC", `{"cron":"@daily"}`)
		s.refused(400, "slash", "PUT /api/schedules/a%2Fb", `{"every":"1h"}`)
		s.refused(413, "1 MiB", "PUT /api/schedules/s", `{"every":"1h","data":`+textOfSize(1<<20+1)+`}`)
		assert.Equal(t, before, s.ok("GET /api/schedules", ""))
	})
}

func TestADamagedScheduleFailsAloneAndCanBeDeleted(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, client := w.serve(server.Config{}), w.client()
		for _, id := range []string{"damaged", "sound"} {
			s.ok("PUT /api/schedules/"+id, `{"every":"1h"}`)
		}
		records := client.Keys(t.Context(), "*http.records:poll/default").Val()
		require.Len(t, records, 1)
		require.NoError(t, client.HSet(t.Context(), records[0], "/schedules/default/damaged", "junk").Err())
		s.refused(500, "unreadable", "GET /api/schedules/damaged", "")
		s.refused(500, "unreadable", "PUT /api/schedules/damaged", `{"every":"1h"}`)
		assert.Len(t, parse[[]schedule](t, s.ok("GET /api/schedules", "")), 1)
		assert.JSONEq(t, `{"deleted":true}`, s.ok("DELETE /api/schedules/damaged", ""))
		s.ok("PUT /api/schedules/damaged", `{"every":"1h"}`)
	})
}

func TestOppositePutsAtOnceLeaveOneSchedule(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{})
		for round := range 20 {
			var wg sync.WaitGroup
			for _, body := range []string{`{"every":"24h"}`, `{"every":"24h","webhook":"http://hooks.test/"}`} {
				wg.Go(func() { s.ok(fmt.Sprint("PUT /api/schedules/", round/2), body) })
			}
			wg.Wait()
			require.Len(t, parse[[]schedule](t, s.ok("GET /api/schedules", "")), 1+round/2)
		}
	})
}

func TestAnIntervalKeepsItsPlaceWhenItGainsAWebhook(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, b *bubble) {
		want := parse[schedule](t, b.do("PUT /api/schedules/s", `{"every":"24h"}`).body).Next
		require.Len(t, want, 5)
		for _, body := range []string{`{"every":"24h","webhook":"http://hooks.test/"}`, `{"every":"24h","webhook":"http://hooks.test/"}`, `{"every":"24h"}`} {
			time.Sleep(time.Hour)
			assert.Equal(t, want, parse[schedule](t, b.do("PUT /api/schedules/s", body).body).Next)
		}
	})
}
