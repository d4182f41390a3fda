package fields

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// written is managed in the order of the names. A name that ends in "!" wrote by an apply, and any other by an update.
func written(byManager map[string]string) (entries []metav1.ManagedFieldsEntry) {
	for _, name := range slices.Sorted(maps.Keys(byManager)) {
		manager, applied := strings.CutSuffix(name, "!")
		entry := managed(map[string]string{manager: byManager[name]})[0]
		entry.Operation = metav1.ManagedFieldsOperationUpdate
		if applied {
			entry.Operation = metav1.ManagedFieldsOperationApply
		}
		entries = append(entries, entry)
	}
	return entries
}

func wantJSON(t *testing.T, situation string, got map[string]any, want string) {
	t.Helper()
	gotText, _ := json.Marshal(got)
	wantText, _ := json.Marshal(decode(t, want))
	if string(gotText) != string(wantText) {
		t.Errorf("%s: got %s, want %s", situation, gotText, wantText)
	}
}

func TestMerge(t *testing.T) {
	schema, err := strategicpatch.NewPatchMetaFromStruct(corev1.PodSpec{})
	if err != nil {
		t.Fatal(err)
	}
	const a, itemA = `{"f:a":{}}`, `{"f:l":{"k:{\"name\":\"a\"}":{".":{},"f:name":{}}}}`
	for situation, row := range map[string]struct {
		managers                     map[string]string
		live, wanted, previous, want string
		nullDeletes, beyondApply     bool
	}{
		"our dropped field goes, and a default stays": {
			managers: map[string]string{"us!": a}, live: `{"a":1,"b":2}`, wanted: `{}`, want: `{"b":2}`},
		"a controller that holds it too keeps it": {
			managers: map[string]string{"us!": a, "operator": a}, live: `{"a":1}`, wanted: `{}`, want: `{"a":1}`},
		"an edit by kubectl that the file took in goes with it": {
			managers: map[string]string{"us!": a, "kubectl-edit": a}, live: `{"a":1}`, wanted: `{}`, want: `{}`, beyondApply: true},
		"a dropped map keeps a person's entry": {
			managers: map[string]string{"us!": `{"f:m":{"f:a":{}}}`, "person": `{"f:m":{"f:b":{}}}`},
			live:     `{"m":{"a":1,"b":2}}`, wanted: `{}`, want: `{"m":{"b":2}}`},
		"an atomic map is replaced": {
			managers: map[string]string{"person": `{"f:m":{}}`}, live: `{"m":{"a":1}}`, wanted: `{"m":{"b":2}}`, want: `{"m":{"b":2}}`},
		"an item goes though a person changed its value": {
			managers: map[string]string{"us!": itemA, "person": `{"f:l":{"k:{\"name\":\"a\"}":{"f:value":{}}}}`},
			live:     `{"l":[{"name":"a","value":1},{"name":"b"}]}`, wanted: `{}`, want: `{"l":[{"name":"b"}]}`},
		"an injected item stays in a list that nobody holds": {
			live: `{"volumes":[{"name":"x"}]}`, wanted: `{"volumes":[{"name":"a"}]}`, want: `{"volumes":[{"name":"a"},{"name":"x"}]}`},
		"what the previous manifest stated goes, unless changed since": {
			live: `{"a":1,"b":3}`, previous: `{"a":1,"b":2}`, wanted: `{}`, want: `{"b":3}`, beyondApply: true},
		"a null says nothing in an apply": {live: `{"a":1}`, wanted: `{"a":null}`, want: `{"a":1}`},
		"a null deletes in a patch":       {live: `{"a":1}`, wanted: `{"a":null}`, want: `{}`, nullDeletes: true},
		"a null removes the settings of a former type": {
			live: `{"type":"A","a":{"n":1}}`, wanted: `{"type":"B","a":null}`, want: `{"type":"B"}`, beyondApply: true},
		"a null leaves the settings of the same type": {
			live: `{"type":"A","a":{"n":1}}`, wanted: `{"type":"A","a":null}`, want: `{"type":"A","a":{"n":1}}`},
		"default policy types go with the egress rules": {
			managers: map[string]string{"us!": `{"f:egress":{}}`},
			live:     `{"egress":[{}],"policyTypes":["Egress"]}`, wanted: `{}`, want: `{}`, beyondApply: true},
		"policy types that a person chose stay": {
			managers: map[string]string{"us!": `{"f:egress":{}}`, "person": `{"f:policyTypes":{}}`},
			live:     `{"egress":[{}],"policyTypes":["Egress"]}`, wanted: `{}`, want: `{"policyTypes":["Egress"]}`},
		"a dropped account goes under both of its names": {
			managers: map[string]string{"us!": `{"f:serviceAccountName":{}}`},
			live:     `{"serviceAccountName":"a","serviceAccount":"a"}`, wanted: `{}`, want: `{}`, beyondApply: true},
	} {
		merge := Merge{Manager: "us", Entries: written(row.managers), Schema: schema, NullDeletes: row.nullDeletes}
		if row.previous != "" {
			merge.Previous = decode(t, row.previous)
		}
		merged := merge.Into(decode(t, row.live), decode(t, row.wanted))
		wantJSON(t, situation, merged.Object, row.want)
		if merged.BeyondApply != row.beyondApply {
			t.Errorf("%s: BeyondApply is %t", situation, merged.BeyondApply)
		}
	}
}

func TestTakeover(t *testing.T) {
	const a, b = `{"f:a":{}}`, `{"f:b":{}}`
	const made = `{"f:a":{},"f:metadata":{"f:annotations":{".":{}}}}`
	const helmMark = `{"f:metadata":{"f:annotations":{"f:meta.helm.sh/release-name":{}}}}`
	for situation, row := range map[string]struct {
		managers map[string]string
		adopting bool
		want     string
	}{
		"kubectl apply made it":            {map[string]string{"kubectl!": a, "kubectl-edit": b}, true, "kubectl"},
		"Flux made it, a person added":     {map[string]string{"kustomize-controller!": a, "kubectl!": b}, true, "kustomize-controller"},
		"Flux followed kubectl":            {map[string]string{"kustomize-controller!": a, "kubectl!": a}, true, "kubectl kustomize-controller"},
		"Flux only put on a finalizer":     {map[string]string{"kustomize-controller": a}, true, ""},
		"an autoscaler and an operator":    {map[string]string{"helm/scale": a, "operator!": b}, true, ""},
		"a program on Helm's SDK":          {map[string]string{"terraform": helmMark, "operator": b}, false, "terraform"},
		"a person put on Helm's marks":     {map[string]string{"kubectl-annotate": helmMark}, true, ""},
		"a person applied to our object":   {map[string]string{"us!": a, "kubectl-client-side-apply": b, "kubectl!": a}, false, ""},
		"an earlier takeover left kubectl": {map[string]string{"us!": a, "kubectl-client-side-apply": made}, false, "kubectl-client-side-apply"},
		"the file took in a person's edit": {map[string]string{"us!": a, "kubectl-client-side-apply": a}, false, ""},
	} {
		takeover := Takeover{Manager: "us", Operation: metav1.ManagedFieldsOperationApply, FromOthers: true, Adopting: row.adopting,
			KeepDerived: func(string) bool { return true }}
		if _, from := takeover.Plan(written(row.managers)); strings.Join(from, " ") != row.want {
			t.Errorf("%s: takes over from %q, want %q", situation, from, row.want)
		}
	}
}

func TestClearTakesOutOnlyWhatIsInTheWay(t *testing.T) {
	judge := func(object map[string]any) (Verdict, []string, error) {
		item := object["items"].([]any)[0].(map[string]any)
		if item["left"] != nil && item["right"] != nil {
			return Invalid, []string{"items[0].right"}, nil
		}
		return Valid, nil, nil
	}
	const merged = `{"items":[{"left":1,"right":{"a":1,"default":2},"tags":["ours","theirs"],"other":3}]}`
	for situation, row := range map[string]struct{ wanted, want string }{
		"another's alternative": {`{"items":[{"right":{"a":1},"tags":["ours"]}]}`, strings.Replace(merged, `"left":1,`, "", 1)},
		"the file states both":  {`{"items":[{"left":1,"right":{"a":1}}]}`, merged},
	} {
		cleared, _, err := Clear(decode(t, merged), decode(t, row.wanted), judge)
		if err != nil {
			t.Fatal(err)
		}
		wantJSON(t, situation, cleared, row.want)
	}
}

func TestClearKeepsTheHarmlessEntriesOfAMap(t *testing.T) {
	judge := func(object map[string]any) (Verdict, []string, error) {
		if requests, _ := object["requests"].(map[string]any); requests["memory"] != nil {
			return Invalid, []string{"requests"}, nil
		}
		return Valid, nil, nil
	}
	for merged, want := range map[string]string{
		`{"requests":{"cpu":1,"memory":2}}`: `{"requests":{"cpu":1}}`,
		`{"requests":{"memory":2}}`:         `{}`,
	} {
		cleared, _, err := Clear(decode(t, merged), decode(t, `{}`), judge)
		if err != nil {
			t.Fatal(err)
		}
		wantJSON(t, merged, cleared, want)
	}
}

func TestRenewTakesAWholeListForOneOfItsItems(t *testing.T) {
	renewed, _ := Renew(decode(t, `{"families":[4,6]}`), decode(t, `{}`), decode(t, `{"families":[4]}`), []string{"families[1]"})
	wantJSON(t, "renewed", renewed, `{"families":[4]}`)
}
