package bases

import (
	"context"
	"strings"

	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/source/internal/kustomize"
)

// chart gets a chart from the chart store, which caches and bundles the archive. Only its pin is kept here.
func (s *Store) chart(ctx context.Context, request kustomize.Request, cached *keptCopy) (*kustomize.Fetched, error) {
	wanted := chart.Request{Chart: request.Chart, Repo: request.ChartRepository, Version: request.ChartVersion}
	if strings.HasPrefix(wanted.Repo, "oci://") {
		wanted.Chart, wanted.Repo = strings.TrimSuffix(wanted.Repo, "/")+"/"+wanted.Chart, ""
	}
	wanted.Pin.Version, wanted.Pin.Digest, _ = strings.Cut(request.Pin, "@")
	archive, err := s.archive(ctx, wanted)
	if err != nil {
		return nil, err
	}
	pin := archive.Version + "@" + archive.Digest
	release := func(keep bool) error {
		if keep && (cached == nil || cached.Pin != pin || cached.Retry != request.Retry) {
			s.keep(request, label{Pin: pin}, nil)
		}
		return nil
	}
	return &kustomize.Fetched{Archive: archive.Data, Pin: pin, Release: release}, nil
}

func (s *Store) archive(ctx context.Context, request chart.Request) (*chart.Archive, error) {
	charts := s.options.Charts
	if s.options.Bundle {
		return charts.Bundle(ctx, request)
	}
	if _, local, err := charts.LocalDigest(request); err != nil || local || !s.options.Offline {
		return charts.Get(ctx, request)
	}
	if archive := charts.Cached(request); archive != nil {
		return archive, nil
	}
	return nil, kustomize.ErrOffline
}
