package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"keelson.io/keelson/cmd/internal/harness"
)

// localKubelet stands in for a node: it runs the command of a Job's pod as a
// local process, with the pod's environment, mounts and service account token.
type localKubelet struct {
	t       *testing.T
	s       *harness.Scene
	cluster *kubernetes.Clientset
	taken   map[types.UID]bool
}

func newLocalKubelet(t *testing.T, s *harness.Scene) *localKubelet {
	cluster, err := kubernetes.NewForConfig(s.Cluster.Config)
	s.Must(err)
	return &localKubelet{t: t, s: s, cluster: cluster, taken: map[types.UID]bool{}}
}

// localPod has its volumes below root.
type localPod struct {
	*corev1.Pod
	kubelet *localKubelet
	root    string
	process *harness.Daemon
}

// next waits until a new pod of the HelmChart has a node, and mounts its volumes.
func (k *localKubelet) next(chart string) *localPod {
	k.t.Helper()
	p := &localPod{kubelet: k, root: k.t.TempDir()}
	k.s.Eventually(func() error {
		pods, err := k.cluster.CoreV1().Pods(k.s.Namespace).
			List(k.t.Context(), metav1.ListOptions{LabelSelector: "helmcharts.helm.cattle.io/chart=" + chart})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if !k.taken[pod.UID] && pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil {
				if len(pods.Items) > 1 {
					k.t.Fatalf("%s has %d pods at once", chart, len(pods.Items))
				}
				k.taken[pod.UID], p.Pod = true, &pod
				return nil
			}
		}
		return fmt.Errorf("%s has no new pod", chart)
	})
	for _, mount := range p.Spec.Containers[0].VolumeMounts {
		for _, volume := range p.Spec.Volumes {
			if volume.Name == mount.Name {
				p.project(volume.Projected.Sources, filepath.Join(p.root, mount.MountPath))
			}
		}
	}
	k.s.Must(os.MkdirAll(filepath.Dir(p.root+p.Spec.Containers[0].TerminationMessagePath), 0o755))
	return p
}

func (p *localPod) project(sources []corev1.VolumeProjection, dir string) {
	s, ctx, core := p.kubelet.s, p.kubelet.t.Context(), p.kubelet.cluster.CoreV1()
	for _, source := range sources {
		switch {
		case source.Secret != nil:
			secret, err := core.Secrets(p.Namespace).Get(ctx, source.Secret.Name, metav1.GetOptions{})
			s.Must(err)
			for name, data := range secret.Data {
				s.WriteBytes(filepath.Join(dir, name), data)
			}
		case source.ConfigMap != nil:
			s.WaitExists("configmap", source.ConfigMap.Name)
			configMap, err := core.ConfigMaps(p.Namespace).Get(ctx, source.ConfigMap.Name, metav1.GetOptions{})
			s.Must(err)
			for name, text := range configMap.Data {
				s.WriteBytes(filepath.Join(dir, name), []byte(text))
			}
		default:
			token, err := core.ServiceAccounts(p.Namespace).CreateToken(ctx, p.Spec.ServiceAccountName, &authenticationv1.TokenRequest{
				Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1",
					Kind: "Pod", Name: p.Name, UID: p.UID}}}, metav1.CreateOptions{})
			s.Must(err)
			s.WriteBytes(filepath.Join(dir, source.ServiceAccountToken.Path), []byte(token.Status.Token))
		}
	}
}

func (p *localPod) setState(phase corev1.PodPhase, state corev1.ContainerState) {
	p.kubelet.t.Helper()
	pods := p.kubelet.cluster.CoreV1().Pods(p.Namespace)
	p.kubelet.s.Eventually(func() error {
		pod, err := pods.Get(p.kubelet.t.Context(), p.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		container := pod.Spec.Containers[0]
		pod.Status.Phase, pod.Status.ContainerStatuses = phase, []corev1.ContainerStatus{{Name: container.Name,
			Image: container.Image, State: state}}
		_, err = pods.UpdateStatus(p.kubelet.t.Context(), pod, metav1.UpdateOptions{})
		return err
	})
}

func (p *localPod) markRunning() {
	p.setState(corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
}

func (p *localPod) markEnded(code int, message string) {
	phase := corev1.PodFailed
	if code == 0 {
		phase = corev1.PodSucceeded
	}
	p.setState(phase, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: int32(code), Message: message}})
}

// setEnv overrides a variable of the process that start runs.
func (p *localPod) setEnv(name, value string) {
	p.Spec.Containers[0].Env = append(p.Spec.Containers[0].Env, corev1.EnvVar{Name: name, Value: value})
}

func (p *localPod) start() {
	server, err := url.Parse(p.kubelet.s.Cluster.Config.Host)
	p.kubelet.s.Must(err)
	// No kube-proxy runs, so the API server's own address stands for its Service's.
	args := []string{
		"-i", "GORACE=atexit_sleep_ms=0", "KUBERNETES_SERVICE_HOST=" + server.Hostname(), "KUBERNETES_SERVICE_PORT=" + server.Port(),
	}
	for _, variable := range p.Spec.Containers[0].Env {
		args = append(args, variable.Name+"="+variable.Value)
	}
	args = append(args, harness.Binary(p.kubelet.t))
	for _, arg := range p.Spec.Containers[0].Args {
		if strings.HasPrefix(arg, "/") {
			arg = p.root + arg
		}
		args = append(args, arg)
	}
	p.markRunning()
	p.process = p.kubelet.s.Start("env", args...)
}

// wait reports the process's end as the container's, and returns it with the
// termination message for its standard output.
func (p *localPod) wait() *harness.Result {
	p.kubelet.t.Helper()
	result := p.process.Wait()
	message, err := os.ReadFile(p.root + p.Spec.Containers[0].TerminationMessagePath)
	if errors.Is(err, fs.ErrNotExist) {
		message, err = []byte(result.Stderr), nil
	}
	p.kubelet.s.Must(err)
	result.Stdout = string(message[max(len(message)-4096, 0):])
	p.markEnded(result.Exit, result.Stdout)
	return result
}

func (p *localPod) run() *harness.Result {
	p.kubelet.t.Helper()
	p.start()
	return p.wait()
}

// waitChartSays waits until the message of a HelmChart's Ready condition holds every text.
func waitChartSays(s *harness.Scene, chart string, texts ...string) (message string) {
	s.Eventually(func() error {
		live, err := s.Lookup("helmchart", chart)
		if err != nil {
			return err
		}
		message = s.FieldOf(live, harness.Condition("Ready", "message"))
		for _, text := range texts {
			if !strings.Contains(message, s.Expand(text)) {
				return fmt.Errorf("HelmChart %s says %q, not %q", chart, message, text)
			}
		}
		return nil
	})
	return message
}

// echoChart makes a ConfigMap, named for the release, of its version and values.
func echoChart(s *harness.Scene, version string, more harness.Files) harness.Chart {
	files := harness.Files{"templates/echo.yaml": `
		apiVersion: v1
		kind: ConfigMap
		metadata: {name: "{{ .Release.Name }}"}
		data:
		  version: "{{ .Chart.Version }}"
		  values: {{ toJson .Values | quote }}`}
	for name, text := range more {
		files[name] = text
	}
	return s.Chart("echo", version, files)
}

// flowChart is a HelmChart in one line; annotations and spec are the insides of flow maps.
func flowChart(name, annotations, spec string) string {
	return fmt.Sprintf("{apiVersion: helm.cattle.io/v1, kind: HelmChart, "+
		"metadata: {name: %s, namespace: $NS, annotations: {%s}}, spec: {%s}}\n", name, annotations, spec)
}
