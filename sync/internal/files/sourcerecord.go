package files

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/validate"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/queue"
	"keelson.io/keelson/sync/internal/records"
)

func (s *source) announce() {
	s.unrecorded.Store(true)
	signal(s.news)
}

func crossFindings(s *snapshot.Snapshot) map[string][]string {
	findings := map[string][]string{}
	for _, fault := range validate.Snapshot(s) {
		findings[fault.File] = append(findings[fault.File], fault.Error())
	}
	return findings
}

// keepRecord does what follows a new snapshot but needn't delay it.
func (l *Loop) keepRecord(ctx context.Context, src *source) {
	var checked *snapshot.Snapshot
	for failures := 0; ; {
		select {
		case <-src.news:
		case <-ctx.Done():
			return
		}
		if checked != nil && !l.Herald.Brief && kube.Sleep(ctx, 250*time.Millisecond) != nil {
			return
		}
		l.mu.Lock()
		current := src.snapshot
		l.mu.Unlock()
		if current != checked && current != nil {
			checked = current
			l.setFindings(src, crossFindings(current))
		}
		err := l.writeSourceRecord(ctx, src)
		if err == nil {
			failures = 0
		} else if failures++; kube.Sleep(ctx, queue.Backoff(failures, kube.IsTransient(err))) == nil {
			signal(src.news)
		}
		src.unrecorded.Store(len(src.news) > 0 && (err == nil || kube.IsTransient(err)))
	}
}

func (l *Loop) setFindings(src *source, findings map[string][]string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, byPath := range []map[string][]string{findings, src.findings} {
		for path := range byPath {
			if !slices.Equal(findings[path], src.findings[path]) {
				l.Queue.Add(src.Name + ":" + path)
			}
		}
	}
	src.findings = findings
}

// Announce has the sources' records written again, as when the process finds
// that it is one of several.
func (l *Loop) Announce() {
	for _, src := range l.sources {
		src.announce()
	}
}

func (l *Loop) sourceStatus(src *source) (status api.SourceStatus, mine bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	status = api.SourceStatus{Name: src.Name, Type: "git", Location: src.Location, Version: l.Version}
	if !src.Git {
		status.Type, status.Server, status.Shared = "directory", l.Server, l.Shared()
	}
	var findings records.Findings
	if src.err != nil {
		status.Error = findings.Clean(src.err.Error())
	}
	if src.snapshot != nil {
		status.Revision = src.snapshot.Revision
		for _, fault := range src.snapshot.Faults[:min(len(src.snapshot.Faults), 20)] {
			if text := findings.Clean(fault.Error()); fault.Warning || status.Error != "" {
				status.Warnings = append(status.Warnings, text)
			} else {
				status.Error = text
			}
		}
	}
	maps.DeleteFunc(src.copies, func(path string, _ api.Copy) bool {
		name := src.Name + ":" + path
		return src.snapshot != nil && l.records[name] == nil && l.files[name] == nil
	})
	if status.Shared {
		status.Copies = slices.SortedFunc(maps.Values(src.copies), func(a, b api.Copy) int { return cmp.Compare(a.Path, b.Path) })
	}
	return status, (l.leading || status.Shared) && (src.snapshot != nil || src.err != nil)
}

func (l *Loop) writeSourceRecord(ctx context.Context, src *source) error {
	status, mine := l.sourceStatus(src)
	if !mine {
		return nil
	}
	write := records.Write[api.SourceStatus]{Name: l.sourceRecordName(src), Status: status}
	var old api.SourceStatus
	if write.Old = l.Sources.Named(write.Name); write.Old != nil {
		old = write.Old.Status
		status.Changed, status.Writer = old.Changed, old.Writer
		if l.Herald.Brief && old.Shared {
			// A pass by hand on one of several servers doesn't make it the only one.
			status.Shared, status.Copies = true, old.Copies
		}
		// What the cluster runs is still the last commit that anyone could read.
		if src.Git && status.Revision == "" && old.Location == status.Location {
			status.Revision = old.Revision
		}
		write.Status = status
		if records.Same(old, status) {
			return nil
		}
	}
	write.Status.Changed, write.Status.Writer = metav1.NewTime(l.Client.Now()), string(l.Self)
	_, err := l.Sources.Save(ctx, write)
	if ctx.Err() == nil {
		l.Herald.Trouble(records.Subject{Field: "source", Name: src.Name}, err)
	}
	if err != nil {
		return err
	}
	log := l.Herald.Log.With().Str("source", src.Name).Logger()
	switch {
	case status.Error != "" && status.Error != old.Error:
		log.Error().Msg(status.Error)
	case status.Error == "" && old.Error != "":
		log.Info().Msg("the source can be read again")
	}
	if src.Git && status.Revision != old.Revision && status.Revision != "" {
		log.Info().Msg("at commit " + api.Short(status.Revision))
	}
	for _, warning := range status.Warnings {
		if !slices.Contains(old.Warnings, warning) {
			log.Warn().Msg(warning)
		}
	}
	return l.dropFormerRecords(ctx, src, write.Name)
}

// dropFormerRecords deletes what a lone server recorded of the source under
// another host name or path.
func (l *Loop) dropFormerRecords(ctx context.Context, src *source, current string) error {
	if l.Shared() || l.Herald.Brief {
		return nil
	}
	for _, record := range l.Sources.All() {
		if record.Name != current && record.Status.Name == src.Name && !record.Status.Shared {
			if err := l.Sources.Delete(ctx, record); err != nil {
				return err
			}
		}
	}
	return nil
}
