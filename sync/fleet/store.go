package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/source/targets"
)

const memoryTimeout = 30 * time.Second

// load reads the record, once.
func (s *stepper) load(ctx context.Context) error {
	if s.options.Memory == nil || s.loaded {
		s.loaded = true
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, memoryTimeout)
	defer cancel()
	data, err := s.options.Memory.Load(limited)
	s.loaded = err == nil
	if err != nil {
		return fmt.Errorf("can't read which commit this cluster runs: %w", err)
	}
	s.saved = data
	if len(data) > 0 && (json.Unmarshal(data, &s.record) != nil || !commitHash.MatchString(s.record.Commit)) {
		s.options.Log.Warn().Msg("the record of the last applied commit can't be read, so this cluster starts as a new one")
		s.record = record{}
	}
	return nil
}

// save writes a record if it has changed. A record that no wave, window or rollback needs is not kept.
func (s *stepper) save(ctx context.Context, r record, policy *targets.Config) (err error) {
	if s.lost && r.Commit == "" {
		return nil // The old record stays, or the next start would be that of a new cluster.
	}
	var data []byte
	if r.Commit != "" && (isGated(policy, s.name, s.labels) || s.statusRepo != nil || r.RollbackAfter > 0) {
		data, err = json.Marshal(r)
		if err != nil {
			return err
		}
	}
	if s.options.Memory != nil && (!bytes.Equal(data, s.saved) || s.wasRewound(ctx)) {
		ctx, cancel := context.WithTimeout(ctx, memoryTimeout)
		defer cancel()
		if err := s.options.Memory.Save(ctx, data); err != nil {
			s.unsaved = fmt.Errorf("can't record which commit this cluster runs: %w", err)
			if kube.IsWebhookDown(err) {
				return nil // The next commit may be the webhook's cure. The save is tried again.
			}
			return s.unsaved
		}
	}
	s.saved, s.unsaved = data, nil
	return nil
}

// wasRewound reports whether the cluster has lost what was last saved, as in a restore of
// etcd. The next start would then go back to an old commit. It reads only after a break in contact.
func (s *stepper) wasRewound(ctx context.Context) bool {
	memory, inCluster := s.options.Memory.(ConfigMap)
	if !inCluster || len(s.saved) == 0 || !memory.Client.LastBreak().After(s.verified) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, memoryTimeout)
	defer cancel()
	began := time.Now()
	stored, err := memory.Load(ctx)
	same := bytes.Equal(stored, s.saved)
	if err == nil && same {
		s.verified = began
	}
	return err == nil && !same
}
