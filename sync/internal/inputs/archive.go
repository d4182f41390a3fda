package inputs

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	corev1 "k8s.io/api/core/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/apply/slots"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/sync/api"
)

const (
	defaultFetchTimeout = 10 * time.Minute
	// slowFetch is when a fetch gives up its slot. Most come from the cache at once.
	slowFetch = 200 * time.Millisecond
)

// RequestFor names a HelmChart's chart, with all but what Secrets and ConfigMaps hold.
func RequestFor(h *api.HelmChart) chart.Request {
	return chart.Request{
		Chart:                 h.Spec.Chart,
		Repo:                  h.Spec.Repo,
		Version:               h.Spec.Version,
		Content:               h.Spec.ChartContent,
		Scope:                 h.Namespace,
		CA:                    []byte(h.Spec.RepoCA),
		PassCredentials:       h.Spec.AuthPassCredentials,
		PlainHTTP:             h.Spec.PlainHTTP,
		InsecureSkipTLSVerify: h.Spec.InsecureSkipTLSVerify,
	}
}

// Request is RequestFor with the credentials that the HelmChart names. With an
// error, the request has those that were read so far.
func (s Spec) Request(ctx context.Context, reader Reader) (chart.Request, error) {
	request := RequestFor(s.Chart)
	spec := s.Chart.Spec
	for _, source := range []struct {
		resource    kube.Resource
		field, name string
		add         func(request *chart.Request, name string, data Data) error
	}{
		{kube.Secrets, "authSecret", spec.AuthSecret.Name, addAuth},
		{kube.Secrets, "dockerRegistrySecret", spec.DockerRegistrySecret.Name, addDockerConfig},
		{kube.ConfigMaps, "repoCAConfigMap", spec.RepoCAConfigMap.Name, addCAs},
	} {
		if source.name == "" {
			continue
		}
		key := s.keyOf(source.name)
		data, err := reader.Read(ctx, source.resource, key)
		if err != nil {
			return request, err
		}
		if data == nil {
			missing := fmt.Sprintf("%s names %s %s, which doesn't exist yet; create it", source.field, source.resource.Kind, key)
			return request, &object.WaitingError{For: missing}
		}
		if err := source.add(&request, source.name, data); err != nil {
			return request, err
		}
	}
	return request, nil
}

func addAuth(request *chart.Request, name string, data Data) error {
	request.Username = strings.TrimRight(string(data[corev1.BasicAuthUsernameKey]), "\r\n")
	request.Password = strings.TrimRight(string(data[corev1.BasicAuthPasswordKey]), "\r\n")
	request.ClientCert, request.ClientKey = data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey]
	if request.Username+request.Password == "" && len(request.ClientCert) == 0 {
		return fmt.Errorf("authSecret %s has neither username and password nor tls.crt and tls.key; add one pair", name)
	}
	return nil
}

func addDockerConfig(request *chart.Request, name string, data Data) error {
	request.DockerConfig = data[corev1.DockerConfigJsonKey]
	if len(request.DockerConfig) == 0 {
		return fmt.Errorf("dockerRegistrySecret %s has no key .dockerconfigjson; make it with kubectl create secret docker-registry", name)
	}
	return nil
}

func addCAs(request *chart.Request, _ string, data Data) error {
	for _, key := range slices.Sorted(maps.Keys(data)) {
		request.CA = slices.Concat(request.CA, []byte("\n"), data[key])
	}
	return nil
}

// Fetch gets an archive, within the HelmChart's timeout if that is stated.
func (s Spec) Fetch(ctx context.Context, store *chart.Store, request chart.Request) (*chart.Archive, error) {
	limit := defaultFetchTimeout
	if s.Chart.Spec.Timeout != "" {
		limit, _ = timeoutOf(s.Chart) // Settings reports a wrong timeout.
	}
	yield := time.AfterFunc(slowFetch, func() { slots.Yield(ctx) })
	defer yield.Stop()
	defer slots.Waiting(ctx)() // The limit may be longer than the watchdog's.
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	archive, err := store.Get(bounded, request)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return nil, fmt.Errorf("the chart's server did not deliver it in %s; check that server, or raise spec.timeout", limit)
	}
	return archive, err
}

// Allows reports whether the HelmChart allows the chart that a release is running,
// so that taking the release over need not upgrade it.
func (s Spec) Allows(running release.Chart) bool {
	spec := s.Chart.Spec
	version, err := semver.NewVersion(running.Version)
	if err != nil || path.Base(spec.Chart) != running.Name || strings.Contains(spec.Chart, "@") {
		return false
	}
	constraint, err := semver.NewConstraint(spec.Version)
	return spec.Version == "" || err == nil && constraint.Check(version)
}
