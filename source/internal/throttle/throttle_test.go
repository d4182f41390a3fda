package throttle

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

func TestPauses(t *testing.T) {
	for _, c := range []struct {
		name, retryAfter string
		status           int
		wantSeconds      []int
	}{
		{"seconds", "7", 429, []int{0, 7, 14, 21}},
		{"a date", "Sat, 01 Jan 2000 00:00:20 GMT", 429, []int{0, 20, 20, 20}},
		{"no advice", "", 429, []int{0, 1, 3, 7}},
		{"past the deadline", "40", 429, []int{0, 40}},
		{"down for a while", "30", 503, []int{0, 30, 60}},
		{"just down", "", 503, []int{0}},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), 70*time.Second)
			defer cancel()
			var seconds []int
			refuse := roundTripper(func(request *http.Request) (*http.Response, error) {
				if body, _ := io.ReadAll(request.Body); string(body) == "whole" {
					seconds = append(seconds, int(time.Since(start).Seconds()))
				}
				header := http.Header{"Retry-After": {c.retryAfter}}
				return &http.Response{StatusCode: c.status, Header: header, Body: http.NoBody, Request: request}, nil
			})
			request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://127.0.0.1/", strings.NewReader("whole"))
			response, err := Transport(refuse).RoundTrip(request)
			if err != nil || response.Body.Close() != nil || response.StatusCode != c.status || !slices.Equal(seconds, c.wantSeconds) {
				t.Errorf("%s: got %v after attempts at %v", c.name, err, seconds)
			}
		})
	}
}
