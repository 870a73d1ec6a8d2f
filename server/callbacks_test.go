package server_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/server"
)

// exact is JSON that a round trip through float64, cjson or HTML escaping would change.
const exact = `{"n":18446744073709551617,"f":1.10,"e":1E+2,"empty":[],"s":"<a&b>\u00e9é","z":null,"a":1}`

func TestATaskIsDeliveredWhenDueAndThenGone(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, e := w.serve(server.Config{}), listen(t, nil)
		sameBytes(t, okBody, s.ok("POST /handler/mail", `{"handler":"`+e.URL+`/in?a=1&b=2"}`))
		due := time.Now().Add(1500 * time.Millisecond).Truncate(time.Millisecond)
		sameBytes(t, okBody, s.ok("POST /task/mail", fmt.Sprintf(
			`{"TimeStamp":%d.%03d,"KEY":18446744073709551615,"Params":%s,"unknown":1}`, due.Unix(), due.UnixMilli()%1000, exact),
			"Content-Type", "application/x-www-form-urlencoded"))

		d := e.next()
		assert.False(t, d.at.Before(due), "it was early")
		assert.Equal(t, "POST /in?a=1&b=2 application/json", d.Method+" "+d.RequestURI+" "+d.Header.Get("Content-Type"))
		sameBytes(t, `{"cate":"mail","key":18446744073709551615,"params":`+exact+`,"inAdvance":false}`, d.body)
		doc, _ := description()
		assert.NoError(t, doc.Components.Schemas["Callback"].Value.VisitJSON(parse[any](t, d.body)))
		s.await("/task/mail/18446744073709551615", 404, `{"code":404,"msg":`)
		e.nothing()
	})
}

func TestGetReplaceAndDelete(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{})
		s.ok("POST /task/a", `{"key":7,"timestamp":4000000000,"params":1}`)
		s.ok("POST /task/b", `{"key":7,"timestamp":4000000000}`)
		s.ok("POST /task/a", `{"key":"7","timestamp":4000000100,"params":`+exact+`}`)
		want := `{"code":200,"msg":"OK","result":{"timeToRun":4000000100,"handler":"","params":` + exact + `}}`
		assert.Equal(t, want, s.ok("GET /task/a/7", ""))
		assert.Equal(t, want, s.ok("GET /task/a/7?timestamp=1", ""))
		assert.Equal(t, 2, strings.Count(s.ok("GET /tasks", ""), "\n"))

		s.ok("POST /handler/a", `{"handler":"http://hooks.test/a"}`)
		assert.Contains(t, s.ok("GET /task/a/7", ""), `"handler":"http://hooks.test/a"`)

		for range 2 {
			sameBytes(t, okBody, s.ok("DELETE /task/a", `{"key":7,"timestamp":12345}`))
		}
		s.refused(404, "no task", "GET /task/a/7", "")
		assert.Contains(t, s.ok("GET /task/b/7", ""), `"params":null`)
	})
}

func TestADeletedOrPostponedTaskIsNotDelivered(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, e := w.serve(server.Config{}), listen(t, nil)
		for key := range 2 {
			s.ok("POST /task/c", fmt.Sprintf(`{"key":%d,"delay":"0s"}`, key+1))
		}
		s.ok("DELETE /task/c", `{"key":1}`)
		s.ok("POST /task/c", `{"key":2,"delay":"1h"}`)
		s.awaitQueue(func(s queue.Stats) bool { return s.Running == 0 })
		s.ok("POST /handler/c", `{"handler":"`+e.URL+`"}`)
		e.nothing()
	})
}

func TestExecDeliversNow(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, e := w.serve(server.Config{}), listen(t, nil)
		s.ok("POST /task/c", `{"key":"order/1","delay":"1h","params":[],"handler":"`+e.URL+`"}`)
		sameBytes(t, okBody, s.ok("DELETE /task/c", `{"key":"order/1","exec":true}`))
		sameBytes(t, `{"cate":"c","key":"order/1","params":[],"inAdvance":true}`, e.next().body)
		s.await("/task/c/order%2F1", 404, "")
		sameBytes(t, okBody, s.ok("DELETE /task/c", `{"key":"order/1","exec":true}`))
		e.nothing()
	})
}

func TestExecDuringADeliveryAddsNone(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		release := make(chan struct{})
		s, e := w.serve(server.Config{}), listen(t, hang(t, release))
		s.ok("POST /task/c", `{"key":1,"delay":"0s","handler":"`+e.URL+`"}`)
		e.next()
		s.ok("DELETE /task/c", `{"key":1,"exec":true}`)
		close(release)
		s.await("/task/c/1", 404, "")
		e.nothing()
	})
}

func TestTheHandlerIsChosenWhenTheTaskIsDue(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, other, e := w.serve(server.Config{}), w.serve(server.Config{}), listen(t, nil)
		other.stop()
		s.ok("POST /handler/c", `{"handler":"`+e.URL+`/old"}`)
		s.ok("POST /task/c", `{"key":1,"delay":"0s"}`)
		assert.Equal(t, "/old", e.next().URL.Path)

		s.ok("POST /task/c", `{"key":2,"delay":"1h"}`)
		other.ok("POST /handler/c", `{"handler":"`+e.URL+`/new"}`)
		s.ok("DELETE /task/c", `{"key":2,"exec":"True"}`)
		assert.Equal(t, "/new", e.next().URL.Path)

		s.ok("POST /task/c", `{"key":3,"delay":"0s","handler":"`+e.URL+`/own"}`)
		assert.Equal(t, "/own", e.next().URL.Path)
	})
}

func TestATaskWaitsForAHandlerAtNoCost(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		first, e := w.serve(server.Config{MaxAttempts: 1}), listen(t, nil)
		first.ok("POST /handler/c", `{"handler":"`+e.URL+`"}`)
		first.ok("DELETE /handler/c", "")
		first.ok("POST /task/c", fmt.Sprintf(`{"key":1,"timestamp":%d}`, time.Now().Unix()-30))
		first.ok("POST /task/c", `{"key":2,"delay":"1h"}`)
		first.ok("DELETE /task/c", `{"key":2,"exec":true}`)
		e.nothing()
		assert.NotContains(t, first.ok("GET /task/c/1", ""), "lastError")
		first.stop()

		w.serve(server.Config{MaxAttempts: 1}).ok("POST /handler/c", `{"handler":"`+e.URL+`"}`)
		assert.ElementsMatch(t, []string{
			`{"cate":"c","key":1,"params":null,"inAdvance":false}`,
			`{"cate":"c","key":2,"params":null,"inAdvance":true}`,
		}, []string{e.next().body, e.next().body})
	})
}

func TestAHandlerThatRacesItsTasksStrandsNone(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, e, rng := w.serve(server.Config{}), listen(t, nil), rand.New(rand.NewPCG(3, 4))
		const categories = 60
		for i := range categories {
			s.ok(fmt.Sprintf("POST /task/c%d", i), `{"key":1,"delay":"0s"}`)
			time.Sleep(time.Duration(rng.IntN(3)/2) * time.Millisecond)
			s.ok(fmt.Sprintf("POST /handler/c%d", i), `{"handler":"`+e.URL+`"}`)
		}
		seen := map[string]bool{}
		for range categories {
			seen[e.next().body] = true
		}
		assert.Len(t, seen, categories)
	})
}

func TestListing(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, asJSON := w.serve(server.Config{}), []string{"Accept", "text/html, Application/JSON;q=0.9"}
		assert.Empty(t, s.ok("GET /tasks", ""))
		assert.JSONEq(t, `[]`, s.ok("GET /tasks", "", asJSON...))

		s.ok("POST /handler/a*", `{"handler":"http://hooks.test/"}`)
		s.ok("POST /task/a*", "{\"key\":\"\\u001b[2J\\n\",\"timestamp\":4000000000,\"params\":{\n\"a\": \"\u009b\"}}")
		s.ok("POST /task/ab", `{"key":2,"timestamp":4000000001}`)
		s.ok("POST /api/enqueue", `{"delay":"1h","webhook":"http://hooks.test/"}`)
		assert.Equal(t, `cate="a*" key="\u001b[2J\n" timeToRun=2096-10-02T07:06:40Z handler="http://hooks.test/" params={"a":"\u009b"}`+"\n",
			s.ok("GET /tasks?cate=a*", ""))
		assert.JSONEq(t, `[{"cate":"ab","key":2,"timeToRun":4000000001,"handler":"","params":null}]`, s.ok("GET /tasks?cate=ab", "", asJSON...))
		assert.Len(t, parse[[]any](t, s.ok("GET /tasks", "", asJSON...)), 2)
	})
}

func TestAnyKeyAndCategoryStayApartAndComeBack(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, rng := w.serve(server.Config{}), rand.New(rand.NewPCG(5, 6))
		word := func(alphabet string) (text string) {
			for runes := []rune(alphabet); text == "" || rng.IntN(3) > 0; {
				text += string(runes[rng.IntN(len(runes))])
			}
			return text
		}
		type name struct{ Cate, Key string }
		want := map[name]int{}
		for i := range 150 {
			n := name{word(`a1:{}*?[\%" é`), word("a1/:{}\"\\\n\x00 é")}
			key, _ := json.Marshal(n.Key)
			s.ok("POST /task/"+url.PathEscape(n.Cate), fmt.Sprintf(`{"key":%s,"delay":"1h","params":%d}`, key, i))
			assert.Contains(t, s.ok("GET /task/"+url.PathEscape(n.Cate)+"/"+url.PathEscape(n.Key), ""), fmt.Sprintf(`"params":%d}`, i))
			want[n] = i
		}
		type task struct {
			name
			Params int
		}
		tasks := parse[[]task](t, s.ok("GET /tasks", "", "Accept", "application/json"))
		require.Len(t, tasks, len(want))
		for _, task := range tasks {
			assert.Equal(t, want[task.name], task.Params)
		}
	})
}

func TestTimesMeanWhatTheySay(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{})
		due := func(field string) int64 {
			s.ok("POST /task/c", "\ufeff"+`{"key":1,`+field+"}\r\n")
			return parse[struct{ Result struct{ TimeToRun int64 } }](t, s.ok("GET /task/c/1", "")).Result.TimeToRun
		}
		for _, spelling := range []string{
			`4000000000`, `"4000000000"`, `" 4000000000 "`, `4000000000.25`, `"4000000000.0"`, `4e9`,
			`"2096-10-02T07:06:40Z"`, `"2096-10-02t07:06:40.5z"`, `"2096-10-02 09:06:40+02:00"`, `"2096-10-02T09:06:40+0200"`,
		} {
			assert.Equal(t, int64(4000000000), due(`"timestamp":`+spelling), spelling)
		}
		for _, spelling := range []string{`"36h"`, `"129600s"`, `"1.5d"`, `" 1 Day, 12 hours "`, `"35H 60M"`, `"36h","timestamp":0`} {
			before := time.Now().Unix()
			got := due(`"delay":`+spelling) - 36*3600
			assert.True(t, before <= got && got <= time.Now().Unix()+1, spelling)
		}
	})
}

func TestBadCallbackInputNamesItsCauseAndChangesNothing(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{})
		s.ok("POST /task/c", `{"key":1,"timestamp":4000000000}`)
		before := s.ok("GET /tasks", "")
		for body, cause := range map[string]string{
			``:                        "body is empty",
			`{"key":1}`:               "timestamp is missing",
			`{"key":1,"timestamp":0}`: "timestamp is missing",
			fmt.Sprintf(`{"key":1,"timestamp":%d}`, time.Now().Unix()-62): "past",
			`{"key":1,"timestamp":-5}`:                                    "past",
			`{"key":1,"timestamp":4000000000000}`:                         "milliseconds",
			`{"key":1,"timestamp":"2096-10-02 07:06:40"}`:                 "time zone",
			`{"key":1,"timestamp":"tomorrow"}`:                            "RFC 3339",
			`{"key":1,"timestamp":"NaN"}`:                                 "RFC 3339",
			`{"key":1,"timestamp":true}`:                                  "RFC 3339",
			`{"key":1,"timestamp":4000000000,"delay":"1s"}`:               "not both",
			`{"key":1,"delay":90}`:                                        "no unit",
			`{"key":1,"delay":"-1s"}`:                                     "negative",
			`{"key":1,"delay":"1 month"}`:                                 "not a duration",
			`{"key":1,"delay":"999999d"}`:                                 "100 years",
			`{"key":0,"delay":"1s"}`:                                      "must not be 0",
			`{"key":"","delay":"1s"}`:                                     "key is empty",
			`{"key":-1,"delay":"1s"}`:                                     "whole number",
			`{"key":1.5,"delay":"1s"}`:                                    "whole number",
			`{"key":18446744073709551616,"delay":"1s"}`:                   "whole number",
			`{"key":"\ud800","delay":"1s"}`:                               "Unicode",
			`{"key":"` + strings.Repeat("k", 257) + `"}`:                  "limit is 256",
			`{"key":1,"delay":"1s","handler":"ftp://h/"}`:                 "http://",
			`{"key":1,"delay":"1s","handler":"http:///x"}`:                "no host",
			`{"key":1,"delay":"1s","handler":"http://h:0"}`:               "port",
			`{"key":1,"delay":"1s","handler":7}`:                          "handler must be a string",
			`{"key":1,"delay":"1s"} {}`:                                   "not valid JSON",
			`key=1&delay=1s`:                                              "a form",
			"{\"key\":\"\xe9\"}":                                          "UTF-8",
		} {
			s.refused(400, cause, "POST /task/c", body)
		}
		s.refused(400, "slash", "POST /task/a%2Fb", `{"key":1,"delay":"1s"}`)
		s.refused(400, "limit is 200", "POST /task/"+strings.Repeat("c", 201), `{"key":1,"delay":"1s"}`)
		s.refused(400, "handler is missing", "POST /handler/c", `{}`)
		s.refused(400, "key is missing", "DELETE /task/c", `{}`)
		s.refused(400, "exec must be", "DELETE /task/c", `{"key":1,"exec":"perhaps"}`)
		s.refused(404, `{"code":404,"msg":`, "GET /nowhere", "")
		s.refused(405, `{"code":405,"msg":`, "PUT /task/c", "")
		assert.Equal(t, before, s.ok("GET /tasks", ""))
	})
}
