package chart

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"keelson.io/keelson/source/chart/internal/tgz"
)

const (
	chartLayerType       = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	legacyChartLayerType = "application/tar+gzip"
	maxManifestBytes     = 4 << 20
	maxTags              = 200_000
)

// fromRegistry fetches oci://host/path[:tag][@digest].
func (s *Store) fromRegistry(ctx context.Context, client *http.Client, ref *reference) (archive *Archive, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("fetch %s: %w", display(ref.url), explainRegistry(err))
		}
	}()
	name, tag, digest := ref.registryPath()
	if tag != "" && ref.Version != "" && tagOf(tag) != tagOf(ref.Version) {
		return nil, fmt.Errorf("the tag and version %q differ; keep only one of them", ref.Version)
	}
	repository, err := openRegistry(client, ref)
	if err != nil {
		return nil, err
	}
	if tag != "" && digest != "" {
		// As in Helm, a tag that is gone is no fault.
		if tagged, err := repository.Resolve(ctx, tagOf(tag)); err == nil && tagged.Digest.String() != digest {
			return nil, fmt.Errorf("the tag %s has the digest %s, not the one given; change one of them", tag, tagged.Digest)
		}
	}
	var layer ocispec.Descriptor
	if digest != "" {
		layer, err = chartLayer(ctx, repository, digest)
	} else {
		layer, err = layerOfVersion(ctx, repository, cmp.Or(strings.ReplaceAll(tag, "_", "+"), ref.wantedVersion()), tag)
	}
	if err != nil {
		return nil, err
	}
	origin := hashOf(ref.url.Host, name)
	archive = s.cached(ref, origin, layer.Digest.String())
	if archive == nil {
		archive, err = fetchLayer(ctx, repository, layer)
		if err != nil {
			return nil, err
		}
		s.cache.putChart(ref.credentialsKey(), origin, archive)
	}
	if digest != "" && ref.Version != "" {
		if _, err := chooseVersion([]string{archive.Version}, ref.Version); err != nil {
			return nil, fmt.Errorf("the digest is of version %s, not %q; change one of them", archive.Version, ref.Version)
		}
	}
	return archive, nil
}

// registryPath splits the path of oci://host/name[:tag][@digest].
func (ref *reference) registryPath() (name, tag, digest string) {
	name, digest, _ = strings.Cut(strings.TrimPrefix(ref.url.Path, "/"), "@")
	name, tag, _ = strings.Cut(name, ":")
	return name, tag, digest
}

func openRegistry(client *http.Client, ref *reference) (*remote.Repository, error) {
	name, _, _ := ref.registryPath()
	credential, err := registryCredential(ref)
	if err != nil {
		return nil, err
	}
	repository, err := remote.NewRepository(ref.url.Host + "/" + name)
	if err != nil {
		return nil, fmt.Errorf("%w; write oci://<registry>/<path>/<name>, in lower case", err)
	}
	repository.PlainHTTP = ref.PlainHTTP
	repository.Client = &auth.Client{Client: client, Cache: auth.NewCache(), Credential: auth.StaticCredential(ref.url.Host, credential)}
	return repository, nil
}

// tagOf spells a version as Helm pushes it: a tag can't hold "+".
func tagOf(version string) string { return strings.ReplaceAll(version, "+", "_") }

func layerOfVersion(ctx context.Context, repository *remote.Repository, wanted, tag string) (ocispec.Descriptor, error) {
	if tag != "" || isExact(wanted) {
		layer, err := chartLayer(ctx, repository, tagOf(wanted))
		if !errors.Is(err, errdef.ErrNotFound) && !errors.Is(err, errdef.ErrInvalidReference) {
			return layer, err
		}
	}
	versions, err := taggedVersions(ctx, repository, wanted)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	version, err := chooseVersion(versions, wanted)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return chartLayer(ctx, repository, tagOf(version))
}

// taggedVersions lists the tags that are versions, and wanted if that is a tag.
func taggedVersions(ctx context.Context, repository *remote.Repository, wanted string) ([]string, error) {
	var versions []string
	listed := 0
	err := repository.Tags(ctx, "", func(tags []string) error {
		listed += len(tags) + 1
		if listed > maxTags {
			return fmt.Errorf("there are more tags than the limit of %d; set an exact version", maxTags)
		}
		for _, tag := range tags {
			if version := strings.ReplaceAll(tag, "_", "+"); isSemver(version) || version == wanted {
				versions = append(versions, version)
			}
		}
		return nil
	})
	return versions, err
}

func chartLayer(ctx context.Context, repository *remote.Repository, tagOrDigest string) (ocispec.Descriptor, error) {
	described, body, err := repository.FetchReference(ctx, tagOrDigest)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	defer discard(body)
	data, err := io.ReadAll(io.LimitReader(body, maxManifestBytes))
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	if tgz.Digest(data) != described.Digest.String() {
		return ocispec.Descriptor{}, fmt.Errorf("the manifest does not have the digest %s", described.Digest)
	}
	var manifest ocispec.Manifest
	if json.Unmarshal(data, &manifest) == nil {
		for _, layer := range manifest.Layers {
			if layer.MediaType == chartLayerType || layer.MediaType == legacyChartLayerType {
				return layer, nil
			}
		}
	}
	return ocispec.Descriptor{}, errors.New("this is not a Helm chart, but perhaps a container image; check the path")
}

func fetchLayer(ctx context.Context, repository *remote.Repository, layer ocispec.Descriptor) (*Archive, error) {
	if layer.Size > tgz.MaxBytes {
		return nil, tgz.ErrTooLarge
	}
	if !sha256Digest.MatchString(layer.Digest.String()) {
		return nil, errors.New("the manifest gives no SHA-256 digest for the chart")
	}
	body, err := repository.Blobs().Fetch(ctx, layer)
	if err != nil {
		return nil, err
	}
	defer discard(body)
	data, err := tgz.Read(body, layer.Size)
	if err != nil {
		return nil, err
	}
	if tgz.Digest(data) != layer.Digest.String() {
		return nil, fmt.Errorf("the archive does not have the digest %s; push the chart again", layer.Digest)
	}
	return newArchive(data)
}

func explainRegistry(err error) error {
	const fields = "dockerRegistrySecret, and the chart's path"
	var refusal *errcode.ErrorResponse
	switch {
	case errors.As(err, &refusal):
		return statusError(refusal.StatusCode, fields)
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return statusError(http.StatusUnauthorized, fields)
	case errors.Is(err, errdef.ErrNotFound):
		return statusError(http.StatusNotFound, fields)
	}
	return explainNetwork(err)
}

// dockerLogin is one entry of a .dockerconfigjson.
type dockerLogin struct {
	Auth          string `json:"auth"`
	Username      string `json:"username"`
	Password      string `json:"password"`
	IdentityToken string `json:"identitytoken"`
	RegistryToken string `json:"registrytoken"`
}

// registryCredential takes the registry's login from the request alone. Helpers
// that a Docker config names are never run.
func registryCredential(ref *reference) (auth.Credential, error) {
	var config struct {
		Auths map[string]dockerLogin `json:"auths"`
	}
	if len(ref.DockerConfig) > 0 && json.Unmarshal(ref.DockerConfig, &config) != nil {
		return auth.Credential{}, errors.New(
			"dockerRegistrySecret's .dockerconfigjson is not valid; make it with `kubectl create secret docker-registry`")
	}
	servers := slices.Sorted(maps.Keys(config.Auths))
	if _, exact := config.Auths[ref.url.Host]; exact {
		servers = []string{ref.url.Host}
	}
	for _, server := range servers {
		if registryHost(server) != registryHost(ref.url.Host) {
			continue
		}
		login := config.Auths[server]
		if login.Auth != "" {
			pair, err := base64.StdEncoding.DecodeString(login.Auth)
			if err != nil {
				return auth.Credential{}, errors.New(`dockerRegistrySecret's "auth" for this registry is not base64`)
			}
			login.Username, login.Password, _ = strings.Cut(string(pair), ":")
		}
		return auth.Credential{
			Username: login.Username, Password: login.Password, RefreshToken: login.IdentityToken, AccessToken: login.RegistryToken,
		}, nil
	}
	return auth.Credential{Username: ref.Username, Password: ref.Password, AccessToken: ref.Token}, nil
}

// registryHost reduces the ways in which Docker configs spell a registry to one.
func registryHost(server string) string {
	if _, rest, ok := strings.Cut(server, "://"); ok {
		server = rest
	}
	host, _, _ := strings.Cut(strings.ToLower(server), "/")
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		return "docker.io"
	}
	return strings.TrimSuffix(host, ":443")
}
