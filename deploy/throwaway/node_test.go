package throwaway

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/util/jsonpath"
)

const nodeName, behaveLabel = "throwaway", "throwaway.keelson.io/behave"

// shows waits until a JSONPath template over the object at path gives want.
func shows(t *testing.T, path, template, want string) {
	t.Helper()
	query := jsonpath.New("").AllowMissingKeys(true)
	must(t, query.Parse(template))
	eventually(t, func() error {
		raw, err := full.get(t.Context(), path)
		if err != nil {
			return err
		}
		var object map[string]any
		must(t, json.Unmarshal(raw, &object))
		var got strings.Builder
		if err := query.Execute(&got, object); err != nil {
			return err
		}
		if got.String() != want {
			return fmt.Errorf("%s shows %q, want %q\n%s", path, got.String(), want, raw)
		}
		return nil
	})
}

func vanishes(t *testing.T, path string) {
	t.Helper()
	eventually(t, func() error {
		raw, err := full.get(t.Context(), path)
		if err != nil && strings.Contains(err.Error(), "404 Not Found") {
			return nil
		}
		return fmt.Errorf("%s is still there: %s", path, raw)
	})
}

func pod(labels, restartPolicy string) string {
	return fmt.Sprintf("metadata: {labels: {app: a, %s}}, spec: {restartPolicy: %s, containers: [{name: c, image: i}]}", labels, restartPolicy)
}

func TestWorkloadsEndAsTheirLabelsSay(t *testing.T) {
	t.Parallel()
	job := func(labels string) string { return "backoffLimit: 0, template: {" + pod(labels, "Never") + "}" }
	replicated := func(labels string) string {
		return "selector: {matchLabels: {app: a}}, template: {" + pod(labels, "Always") + "}"
	}
	const podState = "{.items[0].status.phase} {.items[0].status.containerStatuses[0].ready} {.items[0].status.containerStatuses[0]..exitCode}"
	for _, row := range []struct{ name, group, resource, spec, field, want, wantPod string }{
		{"deployment-turns-ready", "apps", "deployments", replicated(""), "{.status.availableReplicas}", "1", "Running true "},
		{"daemonset-turns-ready", "apps", "daemonsets", replicated(""), "{.status.numberReady}", "1", "Running true "},
		{"deployment-crashes", "apps", "deployments", replicated(behaveLabel + ": fail"),
			"{.status.unavailableReplicas}", "1", "Running false 1"},
		{"job-completes", "batch", "jobs", job(""), `{.status.conditions[?(@.type=="Complete")].status}`, "True", "Succeeded false 0"},
		{"job-fails", "batch", "jobs", job(behaveLabel + ": fail"), `{.status.conditions[?(@.type=="Failed")].status}`, "True", "Failed false 1"},
		{"job-hangs", "batch", "jobs", job(behaveLabel + ": hang"), "{.status.ready}", "1", "Running true "},
	} {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			send(t, full, http.MethodPost, "/api/v1/namespaces", "metadata: {name: "+row.name+"}")
			collection := fmt.Sprintf("/apis/%s/v1/namespaces/%s/%s", row.group, row.name, row.resource)
			send(t, full, http.MethodPost, collection, "{metadata: {name: w}, spec: {"+row.spec+"}}")
			shows(t, collection+"/w", row.field, row.want)
			shows(t, "/api/v1/namespaces/"+row.name+"/pods", podState, row.wantPod)
		})
	}
}

func TestTheNodeHasNoAddressToDial(t *testing.T) {
	t.Parallel()
	shows(t, "/api/v1/nodes/"+nodeName, "{.status.phase}{.status.addresses}", "Running")
}

func TestSomePodsAreLeftForTestsToDrive(t *testing.T) {
	t.Parallel()
	const pods = "/api/v1/namespaces/default/pods"
	start := func(name, labels string) {
		send(t, full, http.MethodPost, pods, "{"+strings.Replace(pod(labels, "Never"), "{", "{name: "+name+", ", 1)+"}")
		shows(t, pods+"/"+name, "{.spec.nodeName}", nodeName)
	}
	start("manual", behaveLabel+": manual")
	start("keelson-job", "helmcharts.helm.cattle.io/chart: web")
	// Once a later pod has run, the node has seen the two above.
	start("later", "")
	shows(t, pods+"/later", "{.status.phase}", "Succeeded")
	for _, name := range []string{"manual", "keelson-job"} {
		shows(t, pods+"/"+name, "{.status.phase}", "Pending")
		send(t, full, http.MethodDelete, pods+"/"+name, "")
		vanishes(t, pods+"/"+name)
	}
}

func TestClaimsBindAndGoWithTheirNamespace(t *testing.T) {
	t.Parallel()
	const claim = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}"
	send(t, full, http.MethodPost, "/api/v1/namespaces", "metadata: {name: data}")
	send(t, full, http.MethodPost, "/api/v1/namespaces/data/persistentvolumeclaims",
		"{metadata: {name: unused}, spec: {storageClassName: immediate, "+claim+"}}")
	send(t, full, http.MethodPost, "/apis/apps/v1/namespaces/data/statefulsets",
		"{metadata: {name: db}, spec: {selector: {matchLabels: {app: a}}, template: {"+pod("", "Always")+"}, "+
			"volumeClaimTemplates: [{metadata: {name: disk}, spec: {"+claim+"}}]}}")
	shows(t, "/apis/apps/v1/namespaces/data/statefulsets/db", "{.status.readyReplicas}", "1")
	shows(t, "/api/v1/persistentvolumes", "{.items[*].status.phase}", "Bound Bound")
	shows(t, "/api/v1/namespaces/data/persistentvolumeclaims", "{.items[*].status.phase}", "Bound Bound")

	send(t, full, http.MethodDelete, "/api/v1/namespaces/data", "")
	vanishes(t, "/api/v1/namespaces/data")
	shows(t, "/api/v1/persistentvolumes", "{.items[*].metadata.name}", "")
}
