package server_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/timer/timer/server"
	"github.com/timer/timer/timertest"
)

// An application mounts the server under a prefix, and a client asks it for a
// callback.
func Example() {
	embedded := timertest.NewServer()
	defer embedded.Close()
	store := embedded.Store()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	api, err := server.New(store, server.Config{Token: "s3cret"})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/delay/", http.StripPrefix("/delay", api))
	go func() { log.Println("deliveries ended:", api.Run(ctx)) }()

	delivered := make(chan []byte, 1)
	mux.HandleFunc("/expire", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		delivered <- body
	})
	web := httptest.NewServer(mux)
	defer web.Close()

	task := `{"key":7,"delay":"50ms","params":{"cart":3},"handler":"` + web.URL + `/expire"}`
	request, _ := http.NewRequest(http.MethodPost, web.URL+"/delay/task/orders", strings.NewReader(task))
	request.Header.Set("Authorization", "Bearer s3cret")
	reply, err := web.Client().Do(request)
	if err != nil {
		log.Fatal(err)
	}
	defer reply.Body.Close()
	fmt.Println(reply.Status)
	fmt.Printf("%s\n", <-delivered)
	// Output:
	// 200 OK
	// {"cate":"orders","key":7,"params":{"cart":3},"inAdvance":false}
}
