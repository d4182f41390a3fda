package kube

import (
	"errors"
	"testing"
	"time"
)

func TestARelistLetsASlowListEnd(t *testing.T) {
	m, _ := NewLazyCache(nil, Selection{}, func(*Object) (int, bool) { return 0, true }, nil)
	restarts, began := 0, time.Now().Add(-time.Second)
	m.restart = func() { restarts++ }
	m.noteAttempt(nil, true)
	m.noteAttempt(errors.New("down"), false)
	m.relistIfOlder(began)
	m.noteAttempt(m.Err(), true)
	m.relistIfOlder(began)
	if restarts != 1 {
		t.Errorf("%d restarts, want one, to end the backoff", restarts)
	}
	m.noteAttempt(nil, false)
	if m.FailingSince().IsZero() {
		t.Error("an attempt that has filled nothing ended the failure")
	}
	if err := (reflectorStore[int]{m: m}).Replace(nil, "1"); err != nil || !m.FailingSince().IsZero() {
		t.Errorf("a fill did not end the failure: %v", err)
	}
}
