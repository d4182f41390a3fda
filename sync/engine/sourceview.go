package engine

import (
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/files"
)

// SourceView gives the records that count for a source's Health. They must not be changed.
func (e *Engine) SourceView(source string) (view api.View) {
	l := e.running()
	if l == nil {
		return view
	}
	survey := l.catalog.Survey(source, files.AllFiles)
	for _, f := range survey.Files {
		if f.Record != nil {
			view.Manifests = append(view.Manifests, f.Record)
		}
	}
	view.Releases = l.releasesOf(source, survey)
	view.Sort()
	return view
}
