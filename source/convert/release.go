package convert

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"
)

// maxReleaseName is Helm's limit, past which Flux shortens a name.
const maxReleaseName = 53

// fluxRelease is the spec of a HelmRelease.
type fluxRelease struct {
	ReleaseName      string `json:"releaseName"`
	TargetNamespace  string `json:"targetNamespace"`
	StorageNamespace string `json:"storageNamespace"`
	Chart            struct {
		Spec fluxChart `json:"spec"`
	} `json:"chart"`
	ChartRef   *reference `json:"chartRef"`
	ValuesFrom []struct {
		reference
		ValuesKey  string `json:"valuesKey"`
		TargetPath string `json:"targetPath"`
		Optional   bool   `json:"optional"`
	} `json:"valuesFrom"`
	PostRenderers []struct {
		Kustomize struct {
			Patches []types.Patch `json:"patches"`
			// The other kinds of patch have no counterpart.
			Images, PatchesStrategicMerge, PatchesJSON6902 []struct{}
		} `json:"kustomize"`
	} `json:"postRenderers"`

	DependsOn          []reference `json:"dependsOn"`
	Install            fluxAction  `json:"install"`
	Upgrade            fluxAction  `json:"upgrade"`
	Timeout            string      `json:"timeout"`
	MaxHistory         int         `json:"maxHistory"`
	Suspend            bool        `json:"suspend"`
	ServiceAccountName string      `json:"serviceAccountName"`
	KubeConfig         *struct{}   `json:"kubeConfig"`
	DriftDetection     struct {
		Mode string `json:"mode"`
	} `json:"driftDetection"`
}

type fluxChart struct {
	Chart       string    `json:"chart"`
	Version     string    `json:"version"`
	SourceRef   reference `json:"sourceRef"`
	ValuesFiles []string  `json:"valuesFiles"`
}

type fluxAction struct {
	CreateNamespace bool   `json:"createNamespace"`
	DisableHooks    bool   `json:"disableHooks"`
	DisableWait     bool   `json:"disableWait"`
	Timeout         string `json:"timeout"`
	CRDs            string `json:"crds"`
	Remediation     *struct {
		Retries              int    `json:"retries"`
		RemediateLastFailure bool   `json:"remediateLastFailure"`
		Strategy             string `json:"strategy"`
	} `json:"remediation"`
}

// These fields are carried over, or say how to do what Keelson does anyway.
var (
	releaseFields = strings.Fields(`releaseName targetNamespace storageNamespace chart chartRef values valuesFrom postRenderers dependsOn
		install upgrade rollback uninstall timeout maxHistory suspend serviceAccountName driftDetection interval`)
	actionFields = strings.Fields(`createNamespace disableHooks disableWait disableWaitForJobs timeout crds remediation strategy
		cleanupOnFail replace`)
)

// releaseName is the name that Flux gives the release.
func (spec *fluxRelease) releaseName(o *object) string {
	name := o.GetName()
	if spec.TargetNamespace != "" {
		name = spec.TargetNamespace + "-" + name
	}
	name = cmp.Or(spec.ReleaseName, name)
	if len(name) > maxReleaseName {
		return fmt.Sprintf("%.40s-%.6x", name, sha256.Sum256([]byte(name)))
	}
	return name
}

// releaseTranslation is one HelmRelease on its way to being a HelmChart.
type releaseTranslation struct {
	cluster *cluster
	unit    *unit
	from    *object
	spec    fluxRelease
	to      *helmChart
}

func (c *cluster) translateRelease(u *unit, o *object) []*object {
	t := &releaseTranslation{cluster: c, unit: u, from: o}
	switch err := o.decodeSpec(&t.spec); {
	case o.isEncrypted():
		c.lose(o, "it is encrypted", "move its secret values to a Secret in valuesFrom, and convert again")
		return nil
	case err != nil:
		c.lose(o, "its spec can't be read: "+err.Error(), "correct it", "spec")
		return nil
	case t.spec.KubeConfig != nil:
		c.lose(o, "it deploys to another cluster", "give it to a Keelson on that cluster", "spec", "kubeConfig")
		return nil
	}
	t.to = newHelmChart(o, cmp.Or(o.GetNamespace(), "default"), t.spec.releaseName(o))
	t.carryPlace()
	t.carryChart()
	if c.leavesOutController(o, t.to.spec.Chart) {
		return nil
	}
	t.carryValues()
	t.carryPatches()
	t.carryPolicy()
	t.carryDependencies()
	c.loseOthers(o, releaseFields, "spec")
	c.loseOthers(o, actionFields, "spec", "install")
	c.loseOthers(o, actionFields, "spec", "upgrade")
	if o.mapAt("spec", "uninstall")["keepHistory"] == false {
		delete(o.mapAt("spec", "uninstall"), "keepHistory") // Keelson keeps none either.
	}
	c.loseOthers(o, nil, "spec", "uninstall")
	c.loseOthers(o, []string{"mode"}, "spec", "driftDetection")
	c.releases++
	return t.to.objects()
}

// lose reports something without which the release must not be upgraded.
func (t *releaseTranslation) lose(cause, hint string, keys ...string) {
	t.to.incomplete = true
	t.cluster.lose(t.from, cause, hint+", then remove the HelmChart's keelson.io/suspend", append([]string{"spec"}, keys...)...)
}

func (t *releaseTranslation) warn(cause, hint string, keys ...string) {
	t.cluster.warn(t.from, cause, hint, append([]string{"spec"}, keys...)...)
}

func (t *releaseTranslation) carryPlace() {
	namespace := t.to.GetNamespace()
	target, storage := cmp.Or(t.spec.TargetNamespace, namespace), cmp.Or(t.spec.StorageNamespace, namespace)
	t.to.spec.TargetNamespace, t.to.spec.CreateNamespace = t.spec.TargetNamespace, t.spec.Install.CreateNamespace
	if storage != target {
		t.warn(fmt.Sprintf("Flux keeps its Helm records in namespace %s, and Keelson in %s, where it would start a new history", storage, target),
			fmt.Sprintf("to keep the history and run no install hooks, first copy the Secrets that "+
				"kubectl -n %s get secret -l owner=helm,name=%s lists into %s", storage, t.to.GetName(), target), "targetNamespace")
	}
}

func (t *releaseTranslation) carryChart() {
	chart, referrer, field := t.spec.Chart.Spec, t.from, "chart"
	if ref := t.spec.ChartRef; ref != nil {
		chart, field = fluxChart{SourceRef: *ref}, "chartRef"
		if found := t.cluster.find(sourceGroup, "HelmChart", ref.keyFrom(t.from)); found != nil && ref.Kind == "HelmChart" {
			referrer = found
			_ = found.decodeSpec(&chart) // If that fails, no source is found below.
		}
	}
	if len(chart.ValuesFiles) > 0 {
		t.lose("valuesFiles picks files inside the chart", "copy their values into valuesContent", field, "spec", "valuesFiles")
	}
	ref := chart.SourceRef
	if dir := inRepository(chart.Chart); ref.Kind == "GitRepository" && t.cluster.isOwnSource(ref, referrer) {
		relative, err := t.cluster.copyChart(t.unit, dir)
		if err != nil {
			t.lose("its chart can't be copied: "+err.Error(), "set spec.chart", field)
		}
		t.to.spec.Chart = relative
		return
	}
	var source fluxSource
	found := t.cluster.find(sourceGroup, ref.Kind, ref.keyFrom(referrer))
	if found == nil || found.decodeSpec(&source) != nil || ref.Kind != "HelmRepository" && ref.Kind != "OCIRepository" {
		t.to.spec.Chart = path.Base(chart.Chart)
		t.lose(fmt.Sprintf("its chart comes from %s %s, which is no Helm or OCI repository of the input", ref.Kind, ref.Name),
			"set spec.repo, or copy the chart into the output and set spec.chart", field)
		return
	}
	t.carryRepository(chart, found, source, field)
}

func (t *releaseTranslation) carryRepository(chart fluxChart, found *object, source fluxSource, field string) {
	spec := &t.to.spec
	spec.PlainHTTP = source.Insecure
	t.to.setVersion(chart.Version)
	switch {
	case found.GetKind() == "OCIRepository" && source.Ref.Digest != "":
		spec.Chart = source.URL + "@" + source.Ref.Digest
	case found.GetKind() == "OCIRepository":
		spec.Chart, spec.Version = source.URL, cmp.Or(source.Ref.Semver, source.Ref.Tag)
	case source.Type == "oci":
		spec.Chart = strings.TrimSuffix(source.URL, "/") + "/" + chart.Chart
	default:
		spec.Repo, spec.Chart, spec.AuthPassCredentials = source.URL, chart.Chart, source.PassCredentials
	}
	if found.GetKind() == "OCIRepository" {
		t.warn("Flux adds the digest to this chart's version, and Keelson doesn't",
			"if the chart puts its version in a pod's labels, expect one restart", field)
	}
	if source.SecretRef != nil {
		secret := t.cluster.find("", "Secret", source.SecretRef.keyFrom(found))
		if found.GetKind() == "OCIRepository" || secret != nil && secret.Object["type"] == "kubernetes.io/dockerconfigjson" {
			spec.DockerRegistrySecret = &nameRef{source.SecretRef.Name}
		} else {
			spec.AuthSecret = &nameRef{source.SecretRef.Name}
		}
		if found.GetNamespace() != t.from.GetNamespace() {
			t.warn("its repository's Secret "+source.SecretRef.Name+" is in another namespace", "copy it to "+t.to.GetNamespace(), field)
		}
	}
	if source.CertSecretRef != nil || source.Verify != nil || source.Provider != "" && source.Provider != "generic" {
		t.cluster.warn(found, "certSecretRef, verify and provider are not carried over",
			"set repoCAConfigMap, authSecret or dockerRegistrySecret on its HelmCharts", "spec")
	}
}

func (t *releaseTranslation) carryValues() {
	for _, from := range t.spec.ValuesFrom {
		key, found := cmp.Or(from.ValuesKey, "values.yaml"), t.cluster.find("", from.Kind, from.keyFrom(t.from))
		if found != nil && from.Kind != "Secret" {
			// Its text is copied, so its placeholders and its gaps are too.
			t.from.substitutes, t.from.incomplete = t.from.substitutes || found.substitutes, t.from.incomplete || found.incomplete
		}
		switch {
		case from.Kind == "Secret" && from.TargetPath != "":
			t.lose("it sets "+from.TargetPath+" from one key of Secret "+from.Name,
				"put that value in a values file in a Secret, name it in valuesSecrets", "valuesFrom")
		case from.Kind == "Secret":
			optional := from.Optional && found == nil
			t.to.addSecret(valuesSecret{Name: from.Name, Keys: []string{key}, IgnoreUpdates: optional})
			if optional {
				t.warn("a change to the optional Secret "+from.Name+" will cause no upgrade", "remove ignoreUpdates if it exists", "valuesFrom")
			}
		case found == nil && from.Optional:
			t.warn("the optional ConfigMap "+from.Name+" is not in the input", "if it exists, copy its values to the HelmChart", "valuesFrom")
		case found == nil:
			t.lose("it takes values from ConfigMap "+from.Name+", which is not in the input", "copy them into valuesContent", "valuesFrom")
		case found.isEncrypted() || found.mapAt("data")[key] == nil:
			t.lose("key "+key+" of ConfigMap "+from.Name+" is missing or encrypted", "copy its values into valuesContent", "valuesFrom")
		case from.TargetPath != "":
			t.to.set(from.TargetPath, dataOf(found)[key], false)
		default:
			if err := t.to.addValuesText(dataOf(found)[key]); err != nil {
				t.lose(fmt.Sprintf("key %s of ConfigMap %s can't be used: %v", key, from.Name, err), "copy it into valuesContent", "valuesFrom")
			}
		}
	}
	t.to.addValues(t.from.mapAt("spec", "values"))
}

func (t *releaseTranslation) carryPatches() {
	var patches []types.Patch
	for _, renderer := range t.spec.PostRenderers {
		k := renderer.Kustomize
		patches = append(patches, k.Patches...)
		if len(k.Images)+len(k.PatchesStrategicMerge)+len(k.PatchesJSON6902) > 0 {
			t.lose("of a post renderer, only patches are carried over", "write the rest as keelson.io/patches", "postRenderers")
		}
	}
	if len(patches) > 0 {
		text, _ := yaml.Marshal(patches) // They came from JSON.
		t.to.annotate("keelson.io/patches", string(text))
	}
}

func (t *releaseTranslation) carryPolicy() {
	spec, h := t.spec, t.to
	h.spec.Timeout = cmp.Or(spec.Upgrade.Timeout, spec.Timeout, spec.Install.Timeout)
	switch r := spec.Upgrade.Remediation; {
	case r == nil:
	case r.Retries == 0 && !r.RemediateLastFailure:
		h.spec.FailurePolicy = "abort"
	default:
		h.annotate("keelson.io/rollback-on-failure", "true")
		if !spec.Upgrade.DisableWait {
			h.annotate("keelson.io/ready-within", cmp.Or(h.spec.Timeout, "5m"))
		}
		if r.Strategy == "uninstall" {
			t.warn("a failed upgrade will be rolled back, as Keelson never uninstalls as a repair", "", "upgrade", "remediation")
		}
	}
	if spec.Install.CRDs == "Skip" {
		t.warn("Keelson installs a chart's crds/ unless another owner has them", "state those CRDs in a file to keep them", "install", "crds")
	}
	if spec.Install.DisableHooks != spec.Upgrade.DisableHooks {
		t.warn("hooks are on or off for all actions alike, and will be as for an upgrade", "see keelson.io/skip-hooks", "upgrade")
	}
	for annotation, value := range map[string]string{
		suspendAnnotation:            flag(spec.Suspend),
		"keelson.io/skip-hooks":      flag(spec.Upgrade.DisableHooks),
		"keelson.io/service-account": spec.ServiceAccountName,
		"keelson.io/max-history":     strings.TrimPrefix(strconv.Itoa(spec.MaxHistory), "0"),
		"keelson.io/drift":           map[string]string{"enabled": "correct", "warn": "warn", "disabled": "off"}[spec.DriftDetection.Mode],
	} {
		if value != "" {
			h.annotate(annotation, value)
		}
	}
}

func flag(set bool) string {
	if set {
		return "true"
	}
	return ""
}

func (t *releaseTranslation) carryDependencies() {
	for _, needed := range t.spec.DependsOn {
		var spec fluxRelease
		found := t.cluster.find(helmGroup, "HelmRelease", needed.keyFrom(t.from))
		if found == nil || found.decodeSpec(&spec) != nil {
			t.warn("it depends on HelmRelease "+needed.Name+", which is not in the input", "add keelson.io/depends-on by hand", "dependsOn")
			continue
		}
		addDependency(t.to.object, cmp.Or(found.GetNamespace(), "default")+"/"+spec.releaseName(found))
	}
}

func addDependency(o *object, name string) {
	const annotation = "keelson.io/depends-on"
	o.annotate(annotation, strings.TrimPrefix(o.annotation(annotation)+", "+name, ", "))
}
