package charts

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/apply/slots"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/sync/api"
)

const fetchTimeout = 10 * time.Minute

// RequestFor names a HelmChart's chart, with all but what Secrets and ConfigMaps hold.
func RequestFor(h *api.HelmChart) chart.Request {
	return chart.Request{Chart: h.Spec.Chart, Repo: h.Spec.Repo, Version: h.Spec.Version, Content: h.Spec.ChartContent, Scope: h.Namespace,
		CA: []byte(h.Spec.RepoCA), PassCredentials: h.Spec.AuthPassCredentials, PlainHTTP: h.Spec.PlainHTTP, InsecureSkipTLSVerify: h.Spec.InsecureSkipTLSVerify}
}

// resolveChart settles which archive the release is to have. It uses the
// network only if the HelmChart names its chart differently than before.
func (p *pass) resolveChart(ctx context.Context) error {
	spec := p.chart.Spec
	reference := digest(spec.Chart, spec.Repo, spec.Version, spec.ChartContent)
	same := p.status.Reference == reference
	found, local, err := p.Store.LocalDigest(RequestFor(p.chart))
	p.mu.Lock()
	if delete(p.local, p.key); (local || err != nil) && spec.ChartContent == "" {
		p.local[p.key] = true
	}
	term := p.term
	p.mu.Unlock()
	if p.attempt.localTerm != term {
		p.attempt.localTerm, p.attempt.localDigest = term, found
	}
	differs := same && (local || err != nil) && found != p.status.Resolved.Digest
	switch {
	case differs && p.Shared() && p.status.Server != p.Server && found == p.attempt.localDigest && !p.forced:
		p.borrowed = true
		p.findings.Warnings = append(p.findings.Warnings, fmt.Sprintf("servers disagree: the release has %s's archive of %s %s, and the leader, %s, has another or none; "+
			"replace the archive there, or run keelson retry to use that copy", p.status.Server, p.status.Resolved.Name, p.status.Resolved.Version, p.Server))
		return nil
	case differs && err != nil && p.history.Newest().Deployed():
		// A release doesn't need its archive until something changes.
		p.findings.Warnings = append(p.findings.Warnings, err.Error())
		return nil
	case err != nil:
		return err
	case same && !differs && (len(p.history) > 0 || !p.forced):
		return nil
	case local:
		p.status.Reference, p.status.Resolved, p.status.Server = reference, release.Chart{Digest: found}, p.Server
		return nil
	}
	pin := chart.Pin{}
	if p.status.Reference == "" && len(p.history) > 0 && mayKeep(spec, p.status.Contents.Chart) {
		pin = chart.Pin{Version: p.status.Contents.Chart.Version, Digest: p.status.Contents.Chart.Digest}
	}
	if err := p.mayTry(); err != nil {
		return err
	}
	stop := p.showProgress(ctx, release.Decision{Action: "download"})
	err = p.fetch(ctx, pin)
	if stop(); err != nil {
		return p.failed(err)
	}
	p.status.Reference = reference
	return nil
}

// mayKeep reports whether a release that is being taken over has a version
// that the HelmChart allows, so that the takeover is no upgrade.
func mayKeep(spec api.HelmChartSpec, running release.Chart) bool {
	version, err := semver.NewVersion(running.Version)
	if err != nil || path.Base(spec.Chart) != running.Name || strings.Contains(spec.Chart, "@") {
		return false
	}
	constraint, err := semver.NewConstraint(spec.Version)
	return spec.Version == "" || err == nil && constraint.Check(version)
}

// fetch gets the archive, and makes it the resolved one.
func (p *pass) fetch(ctx context.Context, pin chart.Pin) error {
	request := RequestFor(p.chart)
	request.Pin = pin
	if _, local, _ := p.Store.LocalDigest(request); !local {
		if err := p.addCredentials(ctx, &request); err != nil {
			return err
		}
		// Most come from the cache at once; one that doesn't stops counting.
		defer time.AfterFunc(200*time.Millisecond, func() { slots.Yield(ctx) }).Stop()
	}
	limit := fetchTimeout
	if p.chart.Spec.Timeout != "" {
		limit = p.settings.timeout
	}
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer slots.Waiting(ctx)() // The limit may be longer than the watchdog's.
	archive, err := p.Store.Get(bounded, request)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("the chart's server did not deliver it in %s; check that server, or raise spec.timeout", limit)
	}
	if err != nil {
		return err
	}
	p.archive = archive
	if p.status.Resolved.Digest != archive.Digest {
		p.status.Server = p.Server
	}
	p.status.Resolved = release.Chart{Name: archive.Name, Version: archive.Version, Digest: archive.Digest}
	return nil
}

func (p *pass) addCredentials(ctx context.Context, request *chart.Request) error {
	spec := p.chart.Spec
	if spec.AuthSecret.Name != "" {
		data, err := p.readSecret(ctx, "authSecret", spec.AuthSecret.Name)
		if err != nil {
			return err
		}
		request.Username, request.Password = strings.TrimRight(string(data["username"]), "\r\n"), strings.TrimRight(string(data["password"]), "\r\n")
		request.ClientCert, request.ClientKey = data["tls.crt"], data["tls.key"]
		if request.Username+request.Password == "" && len(request.ClientCert) == 0 {
			return fmt.Errorf("authSecret %s has neither username and password nor tls.crt and tls.key; add one pair", spec.AuthSecret.Name)
		}
		p.findings.Secrets = append(p.findings.Secrets, request.Password)
	}
	if spec.DockerRegistrySecret.Name != "" {
		data, err := p.readSecret(ctx, "dockerRegistrySecret", spec.DockerRegistrySecret.Name)
		if err != nil {
			return err
		}
		if request.DockerConfig = data[".dockerconfigjson"]; len(request.DockerConfig) == 0 {
			return fmt.Errorf("dockerRegistrySecret %s has no key .dockerconfigjson; make it with kubectl create secret docker-registry", spec.DockerRegistrySecret.Name)
		}
	}
	if spec.RepoCAConfigMap.Name != "" {
		o, err := p.readNamed(ctx, kube.ConfigMaps, "repoCAConfigMap", spec.RepoCAConfigMap.Name)
		if err != nil {
			return err
		}
		var configMap struct {
			Data   map[string]string `json:"data"`
			Binary map[string][]byte `json:"binaryData"`
		}
		if err := o.Into(&configMap); err != nil {
			return err
		}
		for _, key := range slices.Sorted(maps.Keys(configMap.Data)) {
			request.CA = append(request.CA, "\n"+configMap.Data[key]...)
		}
		for _, key := range slices.Sorted(maps.Keys(configMap.Binary)) {
			request.CA = append(append(request.CA, '\n'), configMap.Binary[key]...)
		}
	}
	return nil
}

func (p *pass) readSecret(ctx context.Context, field, name string) (secretData, error) {
	o, err := p.readNamed(ctx, kube.Secrets, field, name)
	if err != nil {
		return nil, err
	}
	data, _ := dataOf(o)
	return data, nil
}

func (p *pass) readNamed(ctx context.Context, r kube.Resource, field, name string) (o *kube.Object, err error) {
	known := false
	if p.stated != nil {
		o, known = p.stated(refOf(r, kube.Key{Namespace: p.key.Namespace, Name: name}))
	}
	if !known {
		o, err = p.Client.Get(ctx, r, p.key.Namespace, name, kube.Whole)
	}
	if err == nil && o == nil {
		err = &object.WaitingError{For: fmt.Sprintf("%s names %s %s/%s, which doesn't exist yet; create it", field, r.Kind, p.key.Namespace, name)}
	}
	return o, err
}

// companions lists the objects that a file may be bringing for this release.
func (p *pass) companions() []object.Ref {
	spec := p.chart.Spec
	refs := []object.Ref{{Kind: kube.Namespaces.Kind, Name: TargetOf(p.chart).Namespace},
		refOf(kube.ConfigMaps, kube.Key{Namespace: p.key.Namespace, Name: spec.RepoCAConfigMap.Name})}
	for _, key := range append(secretsOf(p.chart, p.configs), kube.Key{Namespace: p.key.Namespace, Name: spec.AuthSecret.Name},
		kube.Key{Namespace: p.key.Namespace, Name: spec.DockerRegistrySecret.Name}) {
		refs = append(refs, refOf(kube.Secrets, key))
	}
	return refs
}
