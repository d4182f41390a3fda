// Package throttle waits for servers that ask for a pause.
package throttle

import (
	"net/http"
	"strconv"
	"time"

	"oras.land/oras-go/v2/registry/remote/retry"
)

const maxRetries = 3

// Transport repeats a request that is refused for now, after the pause that the server
// asks for. If that would pass the request's deadline, the refusal is the answer.
func Transport(base http.RoundTripper) http.RoundTripper {
	return transport{&retry.Transport{Base: base, Policy: func() retry.Policy { return policy{} }}}
}

type transport struct{ *retry.Transport }

// CloseIdleConnections passes on the call of http.Client.
func (t transport) CloseIdleConnections() { (&http.Client{Transport: t.Base}).CloseIdleConnections() }

type policy struct{}

// Retry gives the pause before the next attempt, or a negative one for no attempt.
func (policy) Retry(attempt int, response *http.Response, _ error) (time.Duration, error) {
	const never = -1
	if response == nil || attempt >= maxRetries {
		return never, nil
	}
	asked := response.Header.Get("Retry-After")
	if response.StatusCode != http.StatusTooManyRequests && (response.StatusCode != http.StatusServiceUnavailable || asked == "") {
		return never, nil
	}
	pause := time.Second << attempt
	if seconds, err := strconv.ParseUint(asked, 10, 32); err == nil {
		pause = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(asked); err == nil {
		pause = max(0, time.Until(date))
	}
	if deadline, bounded := response.Request.Context().Deadline(); !bounded || time.Until(deadline) < pause {
		return never, nil
	}
	return pause, nil
}
