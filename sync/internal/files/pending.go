package files

import (
	"context"
	"slices"
	"sync"
	"time"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/source/snapshot"
)

// pendingTimeout is how long others wait for pending files that make no progress.
const pendingTimeout = 3 * time.Second

// pendingFiles are the changed files that have not been applied yet. Other files
// wait for their prerequisites (Namespaces and CRDs), and releases for their
// HelmChartConfigs and Secrets.
type pendingFiles struct {
	mu     sync.Mutex
	byName map[string]*pendingFile
	// charts counts the pending files that state or configure each HelmChart.
	charts map[kube.Key]int
	// prerequisites counts the files whose prerequisites are pending; allDone is closed at zero.
	prerequisites int
	allDone       chan struct{}
	lastProgress  time.Time
}

type pendingFile struct {
	version       *snapshot.File
	prerequisites bool
	charts        []kube.Key
}

func newPendingFiles() *pendingFiles {
	return &pendingFiles{byName: map[string]*pendingFile{}, charts: map[kube.Key]int{}}
}

// noteProgress starts the timeout again.
func (p *pendingFiles) noteProgress() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastProgress = time.Now()
}

func (p *pendingFiles) add(name string, version *snapshot.File, prerequisites bool, charts []kube.Key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastProgress = time.Now()
	if p.byName[name] == nil {
		p.byName[name] = &pendingFile{}
	}
	f := p.byName[name]
	f.version = version
	if prerequisites && !f.prerequisites {
		f.prerequisites = true
		if p.prerequisites == 0 {
			p.allDone = make(chan struct{})
		}
		p.prerequisites++
	}
	for _, key := range charts {
		if !slices.Contains(f.charts, key) {
			f.charts = append(f.charts, key)
			p.charts[key]++
		}
	}
}

// get returns the version of the file that is pending, if any, and whether its prerequisites are.
func (p *pendingFiles) get(name string) (version *snapshot.File, prerequisites bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f := p.byName[name]; f != nil {
		return f.version, f.prerequisites
	}
	return nil, false
}

// prerequisitesDone says that the file holds up no other file any more.
func (p *pendingFiles) prerequisitesDone(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endPrerequisites(p.byName[name])
}

func (p *pendingFiles) endPrerequisites(f *pendingFile) {
	if f == nil || !f.prerequisites {
		return
	}
	f.prerequisites = false
	p.lastProgress = time.Now()
	p.prerequisites--
	if p.prerequisites == 0 {
		close(p.allDone)
	}
}

// markApplied ends the wait for that version of the file, and returns the charts that waited.
func (p *pendingFiles) markApplied(name string, version *snapshot.File) []kube.Key {
	p.mu.Lock()
	defer p.mu.Unlock()
	f := p.byName[name]
	if f == nil || f.version != version {
		return nil
	}
	p.endPrerequisites(f)
	delete(p.byName, name)
	p.lastProgress = time.Now()
	for _, key := range f.charts {
		p.charts[key]--
		if p.charts[key] == 0 {
			delete(p.charts, key)
		}
	}
	return f.charts
}

// awaitPrerequisites returns once no file's are pending, or none has made progress for the timeout.
func (p *pendingFiles) awaitPrerequisites(ctx context.Context) {
	for {
		p.mu.Lock()
		count, allDone, left := p.prerequisites, p.allDone, pendingTimeout-time.Since(p.lastProgress)
		p.mu.Unlock()
		if count == 0 || left <= 0 {
			return
		}
		select {
		case <-allDone:
		case <-time.After(left):
		case <-ctx.Done():
			return
		}
	}
}

// delays reports whether a release should wait, for its HelmChart and configs or for one of the named files.
func (p *pendingFiles) delays(chart kube.Key, names []string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.lastProgress) > 3*pendingTimeout {
		return false
	}
	return p.charts[chart] > 0 || slices.ContainsFunc(names, func(name string) bool { return p.byName[name] != nil })
}

// anyBut reports whether other files are pending, and making progress.
func (p *pendingFiles) anyBut(name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	others := len(p.byName)
	if p.byName[name] != nil {
		others--
	}
	return others > 0 && time.Since(p.lastProgress) < pendingTimeout
}
