package charts

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"keelson.io/keelson/apply/kube"
)

// secrets watches the Secrets that hold values, each by name, so that the
// cluster's other Secrets cost nothing.
type secrets struct {
	ctx     context.Context
	client  *kube.Client
	changed func(chart kube.Key)

	mu      sync.Mutex
	watches map[kube.Key]*secretWatch
	byChart map[kube.Key][]kube.Key
}

type secretWatch struct {
	*kube.Cache[secretData]
	stop  context.CancelFunc
	users map[kube.Key]bool
}

type secretData map[string][]byte

func dataOf(o *kube.Object) (secretData, bool) {
	var secret struct {
		Data secretData `json:"data"`
	}
	err := o.Into(&secret)
	return secret.Data, err == nil
}

func newSecrets(ctx context.Context, client *kube.Client, changed func(kube.Key)) *secrets {
	return &secrets{ctx: ctx, client: client, changed: changed, watches: map[kube.Key]*secretWatch{}, byChart: map[kube.Key][]kube.Key{}}
}

// keep sets the Secrets that a HelmChart uses.
func (s *secrets) keep(chart kube.Key, keys []kube.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range s.byChart[chart] {
		if w := s.watches[key]; w != nil && !slices.Contains(keys, key) {
			if delete(w.users, chart); len(w.users) == 0 {
				w.stop()
				delete(s.watches, key)
			}
		}
	}
	if s.byChart[chart] = keys; len(keys) == 0 {
		delete(s.byChart, chart)
	}
	for _, key := range keys {
		if s.watches[key] == nil {
			ctx, stop := context.WithCancel(s.ctx)
			selection := kube.Selection{Resource: kube.Secrets, Namespace: key.Namespace, Fields: "metadata.name=" + key.Name}
			s.watches[key] = &secretWatch{Cache: kube.NewCache(ctx, s.client, selection, dataOf, s.report), stop: stop, users: map[kube.Key]bool{}}
		}
		s.watches[key].users[chart] = true
	}
}

func (s *secrets) report(c kube.Change[secretData]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.watches[c.Key]; w != nil && !c.Initial && !c.Local {
		for chart := range w.users {
			s.changed(chart)
		}
	}
}

// get returns a kept Secret's data. fresh asks the API server itself, as
// before a release is changed.
func (s *secrets) get(ctx context.Context, key kube.Key, fresh bool) (data secretData, exists bool, err error) {
	s.mu.Lock()
	w := s.watches[key]
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := w.Wait(ctx); err != nil {
		return nil, false, fmt.Errorf("read Secret %s: %w", key, err)
	}
	if fresh {
		live, err := s.client.Get(ctx, kube.Secrets, key.Namespace, key.Name, kube.Whole)
		if err != nil {
			return nil, false, fmt.Errorf("read Secret %s: %w", key, err)
		}
		if live != nil {
			w.Put(live)
		}
	}
	data, exists = w.Get(key)
	return data, exists, nil
}
