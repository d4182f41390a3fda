package monitor

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/wakeup"
	"keelson.io/keelson/sync/api"
)

const (
	maxViewers = 32
	// debounce lets a burst of changes make one report.
	debounce = 250 * time.Millisecond
	// heartbeat shows each side that the other is there, and catches what no
	// record tells of, such as a cluster that has gone.
	heartbeat = 5 * time.Second
)

// viewers are the open pages. With none, a change costs nothing.
type viewers struct {
	mu  sync.Mutex
	all map[chan struct{}]bool
}

func (v *viewers) join() (changed chan struct{}, ok bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.all) >= maxViewers {
		return nil, false
	}
	if v.all == nil {
		v.all = map[chan struct{}]bool{}
	}
	changed = make(chan struct{}, 1)
	v.all[changed] = true
	return changed, true
}

func (v *viewers) leave(changed chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.all, changed)
}

func (v *viewers) wake() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for changed := range v.all {
		wakeup.Send(changed)
	}
}

// serveEvents sends the report now and whenever it changes, as server-sent events.
func (s *Server) serveEvents(w http.ResponseWriter, r *http.Request) {
	changed, ok := s.viewers.join()
	if !ok {
		http.Error(w, fmt.Sprintf("the limit of %d open pages is reached", maxViewers), http.StatusServiceUnavailable)
		return
	}
	defer s.viewers.leave(changed)
	w.Header().Set("Content-Type", "text/event-stream")
	control := http.NewResponseController(w)
	var sent []byte
	// A token that is replaced ends the streams that it opened.
	for s.tokenFile == "" || s.showsToken(r) {
		var report []byte
		var err error
		pace := api.Pace(func() { report, err = json.Marshal(s.event()) })
		if err != nil || control.SetWriteDeadline(time.Now().Add(clientTimeout)) != nil {
			return
		}
		if bytes.Equal(report, sent) {
			_, err = fmt.Fprint(w, "event: beat\ndata:\n\n")
		} else {
			_, err = fmt.Fprintf(w, "data: %s\n\n", report)
		}
		sent = report
		if err != nil || control.Flush() != nil {
			return
		}
		select {
		case <-changed:
		case <-time.After(heartbeat):
		case <-r.Context().Done():
		}
		if kube.Sleep(r.Context(), max(debounce, pace)) != nil {
			return
		}
	}
}
