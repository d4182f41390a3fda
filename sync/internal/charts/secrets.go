package charts

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/sync/internal/inputs"
)

// watchTimeout is how long a reconcile waits for a watch to list its objects.
const watchTimeout = time.Minute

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
	cache *kube.Cache[inputs.Data]
	stop  context.CancelFunc
	users map[kube.Key]bool
}

func newSecrets(ctx context.Context, client *kube.Client, changed func(kube.Key)) *secrets {
	return &secrets{ctx: ctx, client: client, changed: changed, watches: map[kube.Key]*secretWatch{}, byChart: map[kube.Key][]kube.Key{}}
}

// watch sets the Secrets that a HelmChart uses, and returns a reader of those.
func (s *secrets) watch(chart kube.Key, keys []kube.Key) watchedSecrets {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range s.byChart[chart] {
		w := s.watches[key]
		if w == nil || slices.Contains(keys, key) {
			continue
		}
		delete(w.users, chart)
		if len(w.users) == 0 {
			w.stop()
			delete(s.watches, key)
		}
	}
	s.byChart[chart] = keys
	if len(keys) == 0 {
		delete(s.byChart, chart)
	}
	reader := watchedSecrets{}
	for _, key := range keys {
		if s.watches[key] == nil {
			s.watches[key] = s.start(key)
		}
		s.watches[key].users[chart] = true
		reader[key] = s.watches[key].cache
	}
	return reader
}

func (s *secrets) start(key kube.Key) *secretWatch {
	ctx, stop := context.WithCancel(s.ctx)
	selection := kube.Selection{Resource: kube.Secrets, Namespace: key.Namespace, Fields: "metadata.name=" + key.Name}
	decode := func(o *kube.Object) (inputs.Data, bool) {
		data, err := inputs.DataOf(kube.Secrets, o)
		return data, err == nil
	}
	return &secretWatch{cache: kube.NewCache(ctx, s.client, selection, decode, s.wakeUsers), stop: stop, users: map[kube.Key]bool{}}
}

// wakeUsers also follows a fresh read that overtook the watch, as the watch then stays silent.
func (s *secrets) wakeUsers(c kube.Change[inputs.Data]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.watches[c.Key]; w != nil && !c.Initial {
		for chart := range w.users {
			s.changed(chart)
		}
	}
}

// watchedSecrets reads one HelmChart's values Secrets from their watches.
type watchedSecrets map[kube.Key]*kube.Cache[inputs.Data]

func (w watchedSecrets) Read(ctx context.Context, r kube.Resource, key kube.Key) (inputs.Data, error) {
	cache := w[key]
	if cache == nil || r != kube.Secrets {
		return nil, fmt.Errorf("%s %s is not watched", r.Kind, key)
	}
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	if err := cache.Wait(ctx); err != nil {
		return nil, err
	}
	if data, exists := cache.Get(key); exists {
		return data, nil
	}
	return nil, nil
}

// freshSecrets asks the API server, and tells the watch, so that the next reconcile sees nothing older.
type freshSecrets struct{ secrets *secrets }

func (f freshSecrets) Read(ctx context.Context, r kube.Resource, key kube.Key) (inputs.Data, error) {
	live, err := f.secrets.client.Get(ctx, r, key.Namespace, key.Name, kube.Whole)
	if live == nil {
		return nil, err
	}
	f.secrets.mu.Lock()
	w := f.secrets.watches[key]
	f.secrets.mu.Unlock()
	if w != nil && r == kube.Secrets {
		w.cache.Put(live)
	}
	return inputs.DataOf(r, live)
}
