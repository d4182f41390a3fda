package job

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"keelson.io/keelson/apply/kube"
)

const (
	containerName    = "helm"
	mountPath        = "/var/run/keelson"
	controlPlane     = "node-role.kubernetes.io/control-plane"
	nonRootUser      = 65532
	defaultBackOffs  = 1000
	maxOrder         = 1 << 20
	keepFailedDelete = 3600
)

// part is one object to create.
type part struct {
	resource kube.Resource
	body     any
}

// parts lists what a Job needs, in the order of making it, the Job last.
func (r Runner) parts(spec Spec) ([]part, error) {
	var order bytes.Buffer
	zip := gzip.NewWriter(&order)
	if _, err := zip.Write(spec.Order); errors.Join(err, zip.Close()) != nil || order.Len() > maxOrder {
		return nil, fmt.Errorf("the values are over the limit of %d KiB, compressed, for a Job; move large files into the chart", maxOrder>>10)
	}
	labels := map[string]string{chartLabel: r.Chart.Name}
	meta := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name, Labels: labels} }
	secret := corev1.Secret{ObjectMeta: meta(r.ownName()), Immutable: new(true), Data: map[string][]byte{orderFile: order.Bytes()}}
	parts := []part{{kube.Secrets, secret}}
	if spec.Account == "" {
		parts = append(parts,
			part{kube.ServiceAccounts, corev1.ServiceAccount{ObjectMeta: meta(r.ownName()), AutomountServiceAccountToken: new(false)}},
			part{kube.ClusterRoleBindings, rbacv1.ClusterRoleBinding{ObjectMeta: meta(r.bindingName()),
				RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
				Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: r.Chart.Namespace, Name: r.ownName()}}}})
	}
	pod, err := r.pod(spec)
	if err != nil {
		return nil, err
	}
	nonZero := &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: batchv1.PodFailurePolicyOnExitCodesOpNotIn, Values: []int32{0}}
	job := batchv1.Job{ObjectMeta: meta(r.Name(spec.Uninstall)), Spec: batchv1.JobSpec{
		BackoffLimit:          backoffLimit(spec.BackOffLimit, r.Client.Kinds.ServerVersion()),
		ActiveDeadlineSeconds: new(int64(spec.Deadline.Seconds())),
		// After a failure the daemon decides afresh, so only a pod that was lost is replaced.
		PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{Action: batchv1.PodFailurePolicyActionFailJob,
			OnExitCodes: nonZero}}},
		Template: corev1.PodTemplateSpec{ObjectMeta: meta(""), Spec: pod}}}
	job.Annotations = map[string]string{purposeAnnotation: spec.Purpose}
	if spec.Uninstall {
		// With the HelmChart for its owner, a foreground deletion would collect it at once.
		job.Spec.TTLSecondsAfterFinished = new(int32(keepFailedDelete))
	} else {
		job.OwnerReferences = []metav1.OwnerReference{spec.Owner}
	}
	return append(parts, part{kube.Jobs, job}), nil
}

func (r Runner) pod(spec Spec) (corev1.PodSpec, error) {
	podContext, err := replaced("podSecurityContext", spec.PodSecurityContext, corev1.PodSecurityContext{RunAsNonRoot: new(true),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}, RunAsUser: new(int64(nonRootUser))})
	if err != nil {
		return corev1.PodSpec{}, err
	}
	containerContext, err := replaced("securityContext", spec.SecurityContext, corev1.SecurityContext{AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}})
	if err != nil {
		return corev1.PodSpec{}, err
	}
	files := &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
		{Secret: &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: r.ownName()}}},
		{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"}}},
		{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: tokenFile}},
	}}
	pod := corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, ServiceAccountName: cmp.Or(spec.Account, r.ownName()), SecurityContext: podContext,
		AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), NodeSelector: map[string]string{corev1.LabelOSStable: "linux"},
		Containers: []corev1.Container{{
			Name: containerName, Image: spec.Image, ImagePullPolicy: corev1.PullIfNotPresent, SecurityContext: containerContext,
			Args:                     []string{Command, mountPath, corev1.TerminationMessagePathDefault},
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			VolumeMounts:             []corev1.VolumeMount{{Name: "keelson", MountPath: mountPath, ReadOnly: true}},
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("64Mi")}},
		}},
		Volumes: []corev1.Volume{{Name: "keelson", VolumeSource: corev1.VolumeSource{Projected: files}}},
	}
	if spec.Bootstrap {
		err = bootstrap(&pod, r.Client.Host())
	}
	return pod, err
}

// replaced returns what the HelmChart gives, whole, or else the default.
func replaced[T any](field string, given json.RawMessage, fallback T) (*T, error) {
	if len(given) == 0 || string(given) == "null" {
		return &fallback, nil
	}
	var own T
	if err := json.Unmarshal(given, &own); err != nil {
		return nil, fmt.Errorf("%s is not valid: %w", field, err)
	}
	return &own, nil
}

// bootstrap lets the pod run on a node that has no network plugin and no DNS.
// It reaches the API server where the daemon does, as no Service may work yet.
func bootstrap(pod *corev1.PodSpec, apiServer string) error {
	address, err := url.Parse(apiServer)
	if err != nil {
		return err
	}
	host := address.Hostname()
	pod.HostNetwork, pod.DNSPolicy, pod.PriorityClassName = true, corev1.DNSDefault, "system-cluster-critical"
	pod.Containers[0].Env = []corev1.EnvVar{{Name: hostVariable, Value: host}, {Name: portVariable, Value: cmp.Or(address.Port(), "443")}}
	for _, taint := range []string{"CriticalAddonsOnly", "node-role.kubernetes.io/etcd", controlPlane, corev1.TaintNodeNotReady,
		corev1.TaintNodeNetworkUnavailable, "node.cloudprovider.kubernetes.io/uninitialized"} {
		pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: taint, Operator: corev1.TolerationOpExists})
	}
	if host == "localhost" || net.ParseIP(host).IsLoopback() {
		pod.Affinity = controlPlaneAffinity()
	}
	return nil
}

func controlPlaneAffinity() *corev1.Affinity {
	// The label's value is "true" on k3s and empty on kubeadm.
	labelled := corev1.NodeSelectorRequirement{Key: controlPlane, Operator: corev1.NodeSelectorOpExists}
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{labelled}}}}}}
}

// backoffLimit is how many lost pods the Job may replace. Before 1.26 the API server drops a
// podFailurePolicy, and the Job would replace a pod that has failed as well.
func backoffLimit(given *int32, serverVersion string) *int32 {
	if v, err := version.ParseGeneric(serverVersion); err == nil && v.LessThan(version.MajorMinor(1, 26)) {
		return new(int32(0))
	}
	return cmp.Or(given, new(int32(defaultBackOffs)))
}
