package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/status"
)

// right is what a SelfSubjectAccessReview asks about.
type right authorizationv1.ResourceAttributes

func (r right) String() string {
	name := strings.TrimSuffix(r.Resource+"."+r.Group, ".")
	if r.Namespace != "" {
		name += " in " + r.Namespace
	}
	return name
}

func (e *checker) checkPermissions(ctx context.Context) ([]Finding, error) {
	if all, err := e.may(ctx, right{Verb: "*", Group: "*", Resource: "*"}); all || err != nil {
		return nil, err
	}
	needed := e.neededRights()
	allowed, errs := make([]bool, len(needed)), make([]error, len(needed))
	object.Parallel(len(needed), func(i int) { allowed[i], errs[i] = e.may(ctx, needed[i]) })
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	var places []string
	var denied []right
	verbs := map[string][]string{}
	for i, r := range needed {
		if allowed[i] {
			continue
		}
		denied = append(denied, r)
		if verbs[r.String()] == nil {
			places = append(places, r.String())
		}
		verbs[r.String()] = append(verbs[r.String()], r.Verb)
	}
	if len(places) == 0 {
		return nil, nil
	}
	user, err := e.whoami(ctx, denied)
	f := Finding{
		Severity: Problem,
		Subject:  "user " + user,
		Message:  "it lacks rights that Keelson needs",
		Fix: "use the daemon's --kubeconfig; if this is it, grant these, or all: kubectl create clusterrolebinding " + e.Instance +
			"-admin --clusterrole=cluster-admin --user=" + status.Argument(user),
	}
	for _, place := range places {
		f.Details = append(f.Details, "may not "+strings.Join(verbs[place], ", ")+" "+place)
	}
	return []Finding{f}, err
}

// neededRights is Keelson's own, and those for what its files and releases hold.
func (e *checker) neededRights() []right {
	var all []right
	need := func(r kube.Resource, namespace string, verbs ...string) {
		for _, verb := range verbs {
			next := right{Verb: verb, Group: r.Group, Resource: r.Plural, Namespace: namespace}
			if !slices.Contains(all, next) {
				all = append(all, next)
			}
		}
	}
	manage := func(r kube.Resource, namespace string) {
		need(r, namespace, "get", "list", "watch", "create", "patch", "delete")
	}
	for _, r := range []kube.Resource{api.Manifests, api.Releases, api.Sources} {
		manage(r, "")
	}
	need(api.HelmCharts, "", "list", "watch", "patch")
	for _, r := range []kube.Resource{api.HelmChartConfigs, kube.CRDs, kube.Namespaces} {
		need(r, "", "list", "watch")
	}
	if e.LeaderElect {
		need(kube.Leases, e.Namespace, "get", "list", "watch", "create", "update")
	}
	manageObject := func(ref object.Ref) {
		if r, err := e.client.Kinds.Preferred(ref.Group, ref.Kind); err == nil {
			manage(r, ref.Namespace)
		}
	}
	for _, m := range e.facts.View.Manifests {
		for _, entry := range m.Status.Inventory {
			if !entry.Patch {
				manageObject(entry.Ref)
			}
		}
	}
	for _, r := range e.facts.View.Releases {
		// A release with an account of its own doesn't use these rights.
		if s := &r.Status; s.User == "" && s.Target.Name != "" {
			need(s.Target.Records().Resource, s.Target.Namespace, "get", "list", "watch", "create", "update", "delete")
			for _, entry := range s.Contents.Objects {
				manageObject(entry.Ref)
			}
		}
	}
	return all
}

// review asks the API server a question. Nothing is stored.
func (e *checker) review(ctx context.Context, path string, question, answer any) error {
	body, err := json.Marshal(question)
	if err != nil {
		return err
	}
	body, err = e.client.Do(ctx, kube.Request{Method: http.MethodPost, Path: path, Body: body})
	if err != nil {
		return err
	}
	return json.Unmarshal(body, answer)
}

func (e *checker) may(ctx context.Context, r right) (bool, error) {
	var question, answer authorizationv1.SelfSubjectAccessReview
	question.Spec.ResourceAttributes = (*authorizationv1.ResourceAttributes)(&r)
	err := e.review(ctx, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", question, &answer)
	return answer.Status.Allowed, err
}

// whoami returns a placeholder for a user whose name can't be had.
func (e *checker) whoami(ctx context.Context, denied []right) (string, error) {
	const placeholder = "NAME"
	var question, answer authenticationv1.SelfSubjectReview
	if _, err := e.client.Kinds.Resolve("authentication.k8s.io/v1", "SelfSubjectReview"); err != nil {
		return cmp.Or(e.userInRefusal(ctx, denied), placeholder), nil //nolint:nilerr // Kubernetes has that kind from 1.28 on.
	}
	if err := e.review(ctx, "/apis/authentication.k8s.io/v1/selfsubjectreviews", question, &answer); err != nil {
		return placeholder, fmt.Errorf("ask who this user is: %w", err)
	}
	return answer.Status.UserInfo.Username, nil
}

// userInRefusal asks for a list that is denied, as the refusal names the user.
func (e *checker) userInRefusal(ctx context.Context, denied []right) string {
	i := slices.IndexFunc(denied, func(r right) bool { return r.Verb == "list" })
	if i < 0 {
		return ""
	}
	// Rights are checked before the version is.
	resource := kube.Resource{Group: denied[i].Group, Version: "v1", Plural: denied[i].Resource, Namespaced: denied[i].Namespace != ""}
	_, err := e.client.Do(ctx, kube.Request{Method: http.MethodGet, Path: resource.Path(denied[i].Namespace, "")})
	if m := forbidden.FindStringSubmatch(fmt.Sprint(err)); m != nil {
		return m[1]
	}
	return ""
}
