package inputs

import (
	"context"
	"fmt"

	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/snapshot"
)

// VersionQuery asks for the versions of a HelmChart's chart.
type VersionQuery struct {
	request          chart.Request
	lacksCredentials bool
}

// VersionQuery gives the query of a HelmChart, with the credentials that the source has for it.
func (e *Expander) VersionQuery(ctx context.Context, ref object.Ref) VersionQuery {
	request, err := Spec{Chart: DecodeChart(e.Objects[ref])}.Request(ctx, hiddenAsAbsent{Overlay{Objects: e.Objects}})
	return VersionQuery{request: request, lacksCredentials: err != nil}
}

// Key is the same for queries that get the same answer. It holds the credentials.
func (q VersionQuery) Key() string { return fmt.Sprintf("%#v", q) }

// Password is for masking.
func (q VersionQuery) Password() string { return q.request.Password }

// Ask is chart.Store.Newer.
func (q VersionQuery) Ask(ctx context.Context, store *chart.Store) (chart.Newer, error) {
	switch r := q.request; {
	case r.Chart == "" && r.Content == "":
		return chart.Newer{Skipped: "it names no chart"}, nil
	case snapshot.HoldsStandIn(r.Chart + " " + r.Repo + " " + r.Version):
		return chart.Newer{Skipped: "its chart, repository or version is encrypted"}, nil
	}
	newer, err := store.Newer(ctx, q.request)
	if err != nil && q.lacksCredentials {
		err = withoutCredentials(err)
	}
	return newer, err
}
