// Package convert writes a Keelson source from a repository that Flux or Argo CD
// deploys. It builds each Kustomization or Application as they would, so that
// overlays and patches take effect, and then translates what comes out.
package convert

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"keelson.io/keelson/source/snapshot"
)

// Report says what a conversion wrote, and what it could not carry over.
type Report struct {
	// Files are relative to the output directory.
	Files    []string `json:"files"`
	Releases int      `json:"releases"`
	// Findings name places in the input. A warning is a difference to know of;
	// any other is something that is missing from the output.
	Findings []snapshot.Fault `json:"findings"`
}

// Directory converts dir into out, which must be missing or empty. It only reads dir.
func Directory(dir, out string) (*Report, error) {
	repo, start, err := openRepository(dir)
	if err != nil {
		return nil, err
	}
	defer repo.close()
	if err := checkOutput(filepath.Join(repo.root, start), out); err != nil {
		return nil, err
	}
	c := &conversion{repo: repo, files: map[string][]byte{}}
	clusters, err := c.findClusters(start)
	if err != nil {
		return nil, err
	}
	var config keelsonConfig
	for _, cl := range clusters {
		cl.build()
		cl.translate()
		cl.write(&config)
	}
	c.writeConfig(config)
	return c.save(out)
}

// conversion collects the output, which is saved only once it is whole.
type conversion struct {
	repo     *repository
	sources  *sources
	files    map[string][]byte
	releases int
	findings []snapshot.Fault
}

// lose reports something that the output lacks. keys lead to its place in the object.
func (c *conversion) lose(o *object, cause, hint string, keys ...string) {
	file, line := c.repo.locate(o, keys...)
	if o.GetKind() != "" && o.GetKind() != remoteKind {
		cause = o.String() + ": " + cause
	}
	c.findings = append(c.findings, snapshot.Fault{File: file, Line: line, Cause: cause, Hint: hint})
}

// warn reports a difference in how the output behaves.
func (c *conversion) warn(o *object, cause, hint string, keys ...string) {
	c.lose(o, cause, hint, keys...)
	c.findings[len(c.findings)-1].Warning = true
}

// loseOthers reports the fields of the map at keys that are not among the known ones.
func (c *conversion) loseOthers(o *object, known []string, keys ...string) {
	for _, field := range slices.Sorted(maps.Keys(o.mapAt(keys...))) {
		if at := append(slices.Clone(keys), field); !slices.Contains(known, field) {
			c.warn(o, dotted(at)+" has no counterpart, and is left out", "check that you can do without it", at...)
		}
	}
}

func checkOutput(input, out string) error {
	entries, err := os.ReadDir(out)
	if len(entries) > 0 {
		return fmt.Errorf("%s is not empty; give --out a new directory", out)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The nearest folder that exists shows where links lead.
	existing, err := filepath.Abs(out)
	if err != nil {
		return err
	}
	for !exists(existing) {
		existing = filepath.Dir(existing)
	}
	if _, inside := relativeTo(input, existing); inside {
		return fmt.Errorf("%s is inside the input; give --out a directory beside it", out)
	}
	return nil
}

func (c *conversion) save(out string) (*Report, error) {
	report := &Report{Files: slices.Sorted(maps.Keys(c.files)), Releases: c.releases}
	slices.SortStableFunc(c.findings, func(a, b snapshot.Fault) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Cause, b.Cause))
	})
	report.Findings = append([]snapshot.Fault{}, slices.Compact(c.findings)...)
	if err := os.MkdirAll(out, 0o755); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(out)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	for _, name := range report.Files {
		if err := errors.Join(root.MkdirAll(path.Dir(name), 0o755), root.WriteFile(name, c.files[name], 0o644)); err != nil {
			return nil, err
		}
	}
	return report, nil
}
