package harness

import (
	"context"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"keelson.io/keelson/deploy/throwaway"
)

var (
	// helmRecord matches the name of a revision in Helm's storage.
	helmRecord = regexp.MustCompile(`^sh\.helm\.release\.v1\.(.+)\.v\d+$`)
	ownCRD     = regexp.MustCompile(`\.(keelson\.io|helm\.cattle\.io)$`)
	rolloutMap = regexp.MustCompile(`-rollout-.+-[0-9a-f]+$`)
)

// isBookkeeping says whether a write is to Keelson's own state, which diff does not show.
func isBookkeeping(w throwaway.Request) bool {
	switch w.Resource {
	case "events", "leases":
		return true
	case "customresourcedefinitions":
		return ownCRD.MatchString(w.Name)
	case "configmaps":
		return rolloutMap.MatchString(w.Name)
	case "secrets":
		return strings.HasPrefix(w.Name, "keelson-deleted-")
	case "serviceaccounts":
		return w.Subresource == "token"
	}
	return w.Group == "keelson.io" || w.Group == "helm.cattle.io" && w.Subresource == "status"
}

// observeWrites turns a sync's writes into steps. before is the cluster's resourceVersion at its start.
func (s *Scene) observeWrites(writes []throwaway.Request, want prediction, before string) []step {
	s.t.Helper()
	var steps []step
	for _, w := range writes {
		if w.Code >= http.StatusMultipleChoices || isBookkeeping(w) {
			continue
		}
		if w.Verb == "deletecollection" || helmRecord.MatchString(w.Name) {
			steps = append(steps, s.observeRelease(w, want)...)
			continue
		}
		done := step{"update", objectSubject(schema.GroupResource{Group: w.Group, Resource: w.Resource}, namespaceOf(w), w.Name)}
		switch {
		case w.Verb == "delete":
			done.action = "delete"
		case w.Code == http.StatusCreated:
			done.action = "create"
		}
		switch {
		case slices.Contains(want.steps, done):
		case slices.Contains(want.hooks, w.Resource+" "+w.Name):
			continue
		case done.action == "update" && (slices.Contains(steps, step{"create", done.subject}) || !s.hasChanged(w, before)):
			continue
		}
		steps = append(steps, done)
	}
	return steps
}

// namespaceOf undoes the audit log's habit of putting a Namespace in itself.
func namespaceOf(w throwaway.Request) string {
	if w.Resource == "namespaces" {
		return ""
	}
	return w.Namespace
}

// observeRelease says what a write to Helm's storage amounts to.
func (s *Scene) observeRelease(w throwaway.Request, want prediction) []step {
	s.t.Helper()
	release := w.Namespace + "/" + releaseName(w)
	deploy := step{"deploy", "release " + release}
	switch {
	case w.Verb == "create":
		return []step{deploy}
	case !strings.HasPrefix(w.Verb, "delete") && slices.Contains(want.steps, deploy):
		// An interrupted revision is resumed in its own record.
		return []step{deploy}
	case !strings.HasPrefix(w.Verb, "delete"):
		return nil
	}
	// To trim a history is no step.
	left, err := s.list(w.Resource, w.Namespace, "owner=helm,name="+releaseName(w))
	s.Must(err)
	if len(left) > 0 {
		return nil
	}
	return []step{{"uninstall", deploy.subject}}
}

var nameSelector = regexp.MustCompile(`(?:=|%2C)name%3D([^%&]+)`)

// releaseName reads a release's name from a request for one of its revisions, or for several by label.
func releaseName(w throwaway.Request) string {
	if match := helmRecord.FindStringSubmatch(w.Name); match != nil {
		return match[1]
	}
	if match := nameSelector.FindStringSubmatch(w.URI); match != nil {
		return match[1]
	}
	return ""
}

// resourceVersion returns the cluster's, which all kinds share.
func (s *Scene) resourceVersion() string {
	s.t.Helper()
	namespaces := s.api.dynamic.Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"})
	list, err := namespaces.List(context.Background(), metav1.ListOptions{Limit: 1})
	s.Must(err)
	return list.GetResourceVersion()
}

// hasChanged says whether the object of a write differs from what it was at a resourceVersion.
// The audit log alone does not tell an update from a write that changed nothing.
func (s *Scene) hasChanged(w throwaway.Request, before string) bool {
	s.t.Helper()
	client, name, err := s.locate(w.Resource+"."+w.Group, w.Namespace+"/"+w.Name)
	s.Must(err)
	options := metav1.ListOptions{FieldSelector: "metadata.name=" + name}
	now, err := client.List(context.Background(), options)
	s.Must(err)
	options.ResourceVersion, options.ResourceVersionMatch = before, metav1.ResourceVersionMatchExact
	then, err := client.List(context.Background(), options)
	s.Must(err)
	// An object that came or went shows as a create or a delete, or was waiting for a finalizer.
	if len(then.Items) == 0 || len(now.Items) == 0 {
		return false
	}
	return !reflect.DeepEqual(contentOf(&then.Items[0]), contentOf(&now.Items[0]))
}

// contentOf drops what the server and controllers write, and Keelson's claim on a HelmChart.
func contentOf(object *unstructured.Unstructured) map[string]any {
	annotations := object.GetAnnotations()
	delete(annotations, "deployment.kubernetes.io/revision")
	delete(annotations, "helmcharts.cattle.io/managed-by")
	content := object.Object
	delete(content, "status")
	labels := object.GetLabels()
	delete(content, "metadata")
	object.SetLabels(labels)
	if len(annotations) > 0 {
		object.SetAnnotations(annotations)
	}
	return content
}

// observeRecords gives the steps that an instance's records say are held or refused.
func (s *Scene) observeRecords(instance string) []step {
	s.t.Helper()
	var steps []step
	for _, record := range slices.Concat(s.recordsOf("manifest", instance), s.recordsOf("release", instance)) {
		for id := range strings.FieldsSeq(s.FieldOf(&record, "{.status.held[*].id}")) {
			steps = append(steps, step{"hold", id})
		}
		if state := s.FieldOf(&record, "{.status.state}"); state != "Failed" && state != "Waiting" {
			continue
		}
		if record.GetKind() == "Release" {
			steps = append(steps, step{"refuse", s.FieldOf(&record, "HelmChart {.status.helmChart}")})
		} else {
			steps = append(steps, step{"refuse", s.FieldOf(&record, "file {.status.path}")})
		}
	}
	return steps
}
