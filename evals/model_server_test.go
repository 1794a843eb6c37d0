package evals_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"

	"github.com/bridle/bridle/internal/testutil"
)

// modelServer is a Chat Completions server that requires the key and header of its modelYAML.
type modelServer struct {
	modelYAML string

	mu       sync.Mutex
	requests []string
	answer   func(request string) string // a number is sent as the HTTP status
}

func startModelServer(t *testing.T, answer func(request string) string) *modelServer {
	s := &modelServer{answer: answer}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || r.Header.Get("Authorization") != "Bearer test-model-key" || r.Header.Get("X-Team") != "tea" {
			http.NotFound(w, r)
			return
		}
		request := string(testutil.Must(io.ReadAll(r.Body)))
		s.mu.Lock()
		s.requests = append(s.requests, request)
		text := s.answer(request)
		s.mu.Unlock()
		if status, err := strconv.Atoi(text); err == nil {
			w.Header().Set("Retry-After", "3600") // too long to wait for
			http.Error(w, "unavailable", status)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, `data: {"choices":[{"delta":{"content":%s},"finish_reason":"stop"}],"usage":{"prompt_tokens":90,"completion_tokens":10}}`+"\n\ndata: [DONE]\n\n", testutil.Must(json.Marshal(text)))
	}))
	t.Cleanup(server.Close)
	s.modelYAML = fmt.Sprintf("model: {name: compatible/m, base_url: %q, api_key: test-model-key, headers: {X-Team: tea}, price: {input: 1000, output: 1000}}\n", server.URL)
	return s
}

// takeRequests returns the bodies of the requests since its last call.
func (s *modelServer) takeRequests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

func (s *modelServer) setAnswer(answer func(request string) string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer = answer
}

// answerInCycle returns an answer function that repeats texts in order.
func answerInCycle(texts ...string) func(string) string {
	count := 0
	return func(string) string {
		count++
		return texts[(count-1)%len(texts)]
	}
}
