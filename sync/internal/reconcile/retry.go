package reconcile

import (
	"slices"
	"strings"
	"time"

	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/queue"
)

// RetryTokens are the requests to retry that stand for a file or a HelmChart,
// from its annotation, its record and keelson.yaml, in that order.
type RetryTokens []string

// NewRetryTokens leaves out the empty ones.
func NewRetryTokens(tokens ...string) RetryTokens {
	return slices.DeleteFunc(tokens, func(token string) bool { return token == "" })
}

// String joins the tokens, as api.Report.Retried keeps them.
func (t RetryTokens) String() string { return strings.Join(t, "") }

// NewSince reports whether a token has appeared or changed since the report.
// Taking one away asks for nothing.
func (t RetryTokens) NewSince(report api.Report) bool {
	if t.String() == report.Retried {
		return false
	}
	handled := report.RetriedTokens
	if handled == nil {
		handled = []string{report.Retried}
	}
	return slices.ContainsFunc(t, func(token string) bool { return !slices.Contains(handled, token) })
}

// markHandled notes the tokens in the report.
func (t RetryTokens) markHandled(report *api.Report) {
	if t.String() == report.Retried {
		return
	}
	report.Retried = t.String()
	report.RetriedTokens = nil
	if len(t) > 1 {
		report.RetriedTokens = t
	}
}

// Backoff keeps a failed attempt from being repeated at every event.
type Backoff struct {
	// Key stands for all that could make the attempt succeed at once.
	Key      string
	Failures int
	Until    time.Time
	// Transient says that the next attempt may well succeed with nobody's help.
	Transient bool
}

// For returns the backoff that holds for an attempt with that key.
func (b Backoff) For(key string) Backoff {
	if b.Key != key {
		return Backoff{Key: key}
	}
	return b
}

// Active reports whether it is too soon for another attempt.
func (b Backoff) Active(now time.Time) bool { return now.Before(b.Until) }

// Failed returns the backoff after one more failure.
func (b Backoff) Failed(now time.Time, transient bool) Backoff {
	b.Failures++
	b.Transient = transient
	b.Until = now.Add(queue.Backoff(b.Failures, transient))
	return b
}

// Next asks for a reconcile at the end of the backoff.
func (b Backoff) Next(now time.Time) queue.Next {
	return queue.Next{After: max(b.Until.Sub(now), time.Millisecond), Busy: b.Transient}
}
