package adopt

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/chart"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/inputs"
)

const (
	staticCharts = "https://%{KUBERNETES_API}%/static/charts/"
	valuesKey    = "values.yaml"
)

// Origin is where a release's chart came from, which Helm doesn't record. Both
// fields are the HelmChart's, and may be empty.
type Origin struct{ Chart, Repo string }

// Releases finds the Helm releases of a name, in one namespace or, given none, in all.
func (a *Adopter) Releases(ctx context.Context, key kube.Key) ([]release.Target, error) {
	if len(validation.IsValidLabelValue(key.Name)) > 0 {
		return nil, nil
	}
	var found []release.Target
	for _, driver := range []string{"", "configmap"} {
		records := release.Target{Driver: driver}.Records()
		records.Namespace, records.Labels = key.Namespace, records.Labels+",name="+key.Name
		err := a.Client.Each(ctx, records, func(o *kube.Object) error {
			if target := (release.Target{Name: key.Name, Namespace: o.Namespace, Driver: driver}); !slices.Contains(found, target) {
				found = append(found, target)
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("look for release %s: %w", key.Name, err)
		}
	}
	return found, nil
}

// Describe returns a file with a HelmChart for the release as it is deployed.
// Values may hold passwords, so unless inline is set they go to a Secret in
// the cluster, which the file names.
func (a *Adopter) Describe(ctx context.Context, target release.Target, origin Origin, inline bool) ([]byte, error) {
	all, err := a.Charts(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(all, func(h *api.HelmChart) bool { return inputs.TargetOf(h).Key() == target.Key() }); i >= 0 {
		return nil, fmt.Errorf("it belongs to HelmChart %s; adopt that instead", all[i].Key())
	}
	store := &release.Store{Client: a.Client, Target: target}
	history, err := store.History(ctx)
	if err != nil {
		return nil, err
	}
	good, deployed := history.LastGood()
	if !deployed || history.Newest().Status == "uninstalled" {
		return nil, errors.New("it has no deployed revision to describe; write its HelmChart by hand")
	}
	if newest := history.Newest(); newest.Number != good.Number {
		a.Say(fmt.Sprintf("note: revision %d is %s, so the file describes revision %d", newest.Number, newest.Status, good.Number))
	}
	summary, err := store.Read(ctx, good.Number)
	if err != nil {
		return nil, err
	}
	h := api.HelmChart{TypeMeta: typeMeta, ObjectMeta: metav1.ObjectMeta{Name: target.Name, Namespace: target.Namespace,
		Annotations: map[string]string{api.AdoptedAnnotation: strconv.Itoa(good.Number)}}}
	h.Spec, err = a.nameChart(ctx, store, summary, origin)
	if err != nil {
		return nil, err
	}
	h.Spec.Driver = target.Driver
	if err := a.addValues(ctx, &h, summary.Values, inline); err != nil {
		return nil, err
	}
	return kube.MarshalYAML(h)
}

func (a *Adopter) nameChart(ctx context.Context, store *release.Store, summary *release.Summary, origin Origin) (api.HelmChartSpec, error) {
	running := summary.State.Chart
	spec := api.HelmChartSpec{Chart: cmp.Or(origin.Chart, running.Name), Repo: origin.Repo, Version: running.Version}
	if origin == (Origin{}) {
		spec = api.HelmChartSpec{Chart: staticCharts + running.Name + "-" + running.Version + ".tgz"}
	}
	_, _, err := a.Store.LocalDigest(inputs.RequestFor(&api.HelmChart{Spec: spec}))
	if err == nil || origin != (Origin{}) {
		return spec, err
	}
	files, err := store.ChartFiles(ctx, summary.Revision.Number)
	if err != nil {
		return spec, fmt.Errorf("%w; say where %s %s is from, with --repo or --chart", err, running.Name, running.Version)
	}
	folder := fstest.MapFS{}
	for name, data := range files {
		folder[name] = &fstest.MapFile{Data: data}
	}
	archive, err := chart.Pack(folder)
	if err != nil {
		return spec, err
	}
	a.Say(fmt.Sprintf("note: Helm doesn't record where %s %s is from, so the file holds the chart itself; "+
		"--repo or --chart names its source instead", running.Name, running.Version))
	return api.HelmChartSpec{ChartContent: base64.StdEncoding.EncodeToString(archive.Data)}, nil
}

func (a *Adopter) addValues(ctx context.Context, h *api.HelmChart, values []byte, inline bool) error {
	if slices.Contains([]string{"", "null", "{}"}, strings.TrimSpace(string(values))) {
		return nil
	}
	text, err := kube.MarshalYAML(json.RawMessage(values))
	if err != nil {
		return errors.New("its values can't be read") // The cause could quote them.
	}
	if inline {
		h.Spec.ValuesContent = string(text)
		return nil
	}
	key := kube.Key{Namespace: h.Namespace, Name: h.Name + "-adopted-values"}
	h.Spec.ValuesSecrets = []api.ValuesSecret{{Name: key.Name, Keys: []string{valuesKey}}}
	if !a.DryRun {
		if err := a.keepValues(ctx, key, text); err != nil {
			return err
		}
	}
	a.step("put", "put", "its values in Secret %s, as they may hold passwords; --inline-values puts them in the file instead", key)
	return nil
}

// keepValues never overwrites a Secret.
func (a *Adopter) keepValues(ctx context.Context, key kube.Key, text []byte) error {
	secret := corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: key.Name}, Data: map[string][]byte{valuesKey: text}}
	_, err := a.Client.Create(ctx, kube.Secrets, key.Namespace, secret, kube.MetadataOnly)
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	live, err := a.Client.Get(ctx, kube.Secrets, key.Namespace, key.Name, kube.Whole)
	var existing corev1.Secret
	if live != nil && json.Unmarshal(live.JSON, &existing) == nil && bytes.Equal(existing.Data[valuesKey], text) {
		return nil
	}
	return cmp.Or(err, fmt.Errorf("the Secret %s exists with other values; delete it, or give --inline-values", key))
}
