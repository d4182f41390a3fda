package chart

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"keelson.io/keelson/source/chart/internal/index"
)

func (s *Store) fromRepository(ctx context.Context, client *http.Client, ref *reference) (*Archive, error) {
	entry, err := s.findEntry(ctx, client, ref)
	if err != nil {
		return nil, err
	}
	address, err := archiveURL(ref.url, entry.URLs[0])
	if err != nil {
		return nil, fmt.Errorf("chart %q in %s: %w", ref.name, display(ref.url), err)
	}
	// The index's digest only finds a cached copy. Like Helm, we don't hold a
	// download to it: many repositories list stale ones.
	origin := hashOf(ref.url.String(), address.String())
	if archive := s.cached(ref, origin, "sha256:"+strings.TrimPrefix(entry.Digest, "sha256:")); archive != nil {
		return archive, nil
	}
	var archive *Archive
	if address.Scheme == "oci" {
		archive, err = s.fromListedRegistry(ctx, ref, address, entry.Version)
	} else {
		archive, err = download(ctx, client, address)
	}
	if err != nil {
		return nil, err
	}
	s.cache.putChart(ref.credentialsKey(), origin, archive)
	return archive, nil
}

// findEntry answers from a recent index where it can, and else asks the server.
func (s *Store) findEntry(ctx context.Context, client *http.Client, ref *reference) (index.Entry, error) {
	wanted := ref.wantedVersion()
	// A range wants the newest, which is worth a request only if that can be conditional.
	if recent := s.indexes.recent(ref); recent != nil && (isExact(wanted) || !recent.hasValidator()) {
		if entry, err := chooseEntry(recent.Charts, ref.name, wanted); err == nil {
			return entry, nil
		}
	}
	current, err := s.indexes.refresh(ctx, client, ref)
	if err != nil {
		return index.Entry{}, err
	}
	entry, err := chooseEntry(current.Charts, ref.name, wanted)
	if err != nil {
		return index.Entry{}, fmt.Errorf("chart %q in %s: %w", ref.name, display(ref.url), err)
	}
	return entry, nil
}

// listedVersions gives a chart's entries, and the version of each.
func listedVersions(charts index.Index, name string) (entries []index.Entry, versions []string, err error) {
	entries, err = charts.Entries(name)
	if err == nil && len(entries) == 0 {
		err = errors.New("no such chart" + suggest(name, slices.Collect(maps.Keys(charts))))
	}
	for _, entry := range entries {
		versions = append(versions, entry.Version)
	}
	return entries, versions, err
}

func chooseEntry(charts index.Index, name, wanted string) (index.Entry, error) {
	entries, versions, err := listedVersions(charts, name)
	if err != nil {
		return index.Entry{}, err
	}
	version, err := chooseVersion(versions, wanted)
	if err != nil {
		return index.Entry{}, err
	}
	return entries[slices.Index(versions, version)], nil
}

// archiveURL resolves an index's address. As in Helm, a relative one keeps the repository's query.
func archiveURL(repository *url.URL, listed string) (*url.URL, error) {
	address, err := url.Parse(listed)
	if err != nil {
		return nil, errors.New("the index gives an address that is not a URL")
	}
	if !address.IsAbs() {
		address = below(repository, "").ResolveReference(address)
		if address.RawQuery == "" && address.Host == repository.Host {
			address.RawQuery = repository.RawQuery
		}
	}
	if !slices.Contains([]string{"http", "https", "oci"}, address.Scheme) {
		return nil, fmt.Errorf("the index gives a %s: address; only https, http and oci are fetched", address.Scheme)
	}
	return address, nil
}

// below returns the address of a file in a repository.
func below(repository *url.URL, name string) *url.URL {
	address := *repository
	address.Path += "/" + name
	if address.RawPath != "" {
		address.RawPath += "/" + name
	}
	return &address
}

// fromListedRegistry follows an index that lists its charts in an OCI registry.
func (s *Store) fromListedRegistry(ctx context.Context, repository *reference, address *url.URL, version string) (*Archive, error) {
	request := repository.Request
	request.Chart, request.Repo, request.Version, request.Pin = address.String(), "", version, Pin{}
	if strings.ContainsAny(address.Path, ":@") {
		request.Version = ""
	}
	sameHost := strings.EqualFold(address.Host, repository.url.Host)
	if !sameHost && !request.PassCredentials {
		request.dropLogin()
	}
	ref, err := parseReference(request)
	if err != nil {
		return nil, err
	}
	if ref.kind != inRegistry {
		return nil, errors.New("the index gives an address that is not a registry's")
	}
	client, err := s.network.client(ref)
	if err != nil {
		return nil, err
	}
	return s.fromRegistry(ctx, client, ref)
}
