package server

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	helmchart "helm.sh/helm/v3/pkg/chart"
	"sigs.k8s.io/yaml"

	"keelson.io/keelson/source/chart/internal/static"
	"keelson.io/keelson/source/chart/internal/tgz"
)

type indexEntry struct {
	*helmchart.Metadata
	URLs   []string `json:"urls"`
	Digest string   `json:"digest"`
}

// serveIndex lists a folder's charts. With relative addresses and no times in
// it, the index is the same on every server and under every name.
func (s *Server) serveIndex(w http.ResponseWriter, r *http.Request, folder string) {
	charts, faults := s.catalog.Charts(folder)
	s.logLeftOut(folder, faults)
	if len(charts) == 0 && folder != "charts" && !s.hasFolder(folder) {
		http.NotFound(w, r)
		return
	}
	entries := map[string][]indexEntry{}
	for _, found := range charts {
		address := url.URL{Path: path.Base(found.Path)}
		entries[found.Metadata.Name] = append(entries[found.Metadata.Name], indexEntry{
			Metadata: found.Metadata, URLs: []string{address.String()}, Digest: strings.TrimPrefix(found.Digest, "sha256:"),
		})
	}
	for _, versions := range entries {
		// The catalog has checked that each version parses.
		slices.SortStableFunc(versions, func(a, b indexEntry) int {
			return semver.MustParse(b.Version).Compare(semver.MustParse(a.Version))
		})
	}
	text, err := yaml.Marshal(struct {
		APIVersion string                  `json:"apiVersion"`
		Entries    map[string][]indexEntry `json:"entries"`
	}{"v1", entries})
	if err != nil {
		http.Error(w, "the index can't be made", http.StatusInternalServerError)
		return
	}
	serveBytes(w, r, "application/yaml", tgz.Digest(text), bytes.NewReader(text))
}

func (s *Server) hasFolder(name string) bool {
	folder, info := s.openInside(name)
	return folder != nil && folder.Close() == nil && info.IsDir()
}

// logLeftOut says once, not at each request, which charts an index lacks.
func (s *Server) logLeftOut(folder string, faults []static.Fault) {
	// A source that can't be read reports that itself, and would here for any path that a client makes up.
	faults = slices.DeleteFunc(faults, func(fault static.Fault) bool { return fault.Name == "" })
	if len(faults) == 0 {
		s.leftOut.Delete(folder)
		return
	}
	if before, _ := s.leftOut.Swap(folder, fmt.Sprint(faults)); before == fmt.Sprint(faults) {
		return
	}
	for _, fault := range faults {
		s.options.Log.Warn().Err(fault.Err).Msg("a chart is left out of the index")
	}
}
