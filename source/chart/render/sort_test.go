package render

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/releaseutil"
	"sigs.k8s.io/yaml"
)

func TestFilesAreSortedAsHelmSortsThem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	sound := 0
	for range 3000 {
		files := map[string]string{}
		for range random.IntN(4) {
			var text strings.Builder
			for i := range random.IntN(5) {
				text.WriteString(pick("", "\n---\n", "\n---\n", "\n---\n", "\n---\n", " \r\n--- \r\n",
					"\n---\n---\n", "\n---\n\n \n---\n", "\n--- # note\n", "\n---", "\n---\n\u00a0\n---\n"))
				fmt.Fprintf(&text, "kind: %s\nmetadata:\n  name: %s%d\n%s",
					pick("Service", "Secret", "Namespace", "Zebra", "Ant", `""`), pick("n", ""), i,
					pick("", "", "# note\n", "  annotations: {a: 1}\n", "  annotations: {helm.sh/hook: pre-install}\n",
						"  annotations: {helm.sh/hook: unheard-of}\n", "x: |\n  ---\n"))
			}
			files["chart/templates/"+pick("a", "b", "a/b", "_c", "a-b")+".yaml"] = text.String() + pick("", "\n---", "\n---\n# only a note", " \n")
		}
		hooks, objects, helmErr := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
		var out Output
		err := out.setDocuments(files)
		manifest, encodedHooks := out.Manifest, out.Hooks
		// The errors name the same file, but only Helm's quotes the text.
		file, _, _ := strings.Cut(fmt.Sprint(err), ":")
		helmFile, _, _ := strings.Cut(fmt.Sprint(helmErr), ":")
		if file != helmFile {
			t.Fatalf("%q:\nthe error is %v, and Helm's %v", files, err, helmErr)
		}
		if err != nil {
			continue
		}
		sound++
		var wantManifest, wantHooks []byte
		for _, object := range objects {
			document := fmt.Appendf(nil, "# Source: %s\n%s\n", object.Name, object.Content)
			wantManifest = fmt.Appendf(wantManifest, "---\n%s", document)
			if want, _ := yaml.YAMLToJSON(document); string(out.JSON[sha256.Sum256(document)]) != string(want) {
				t.Fatalf("%q is given as %s, want %s", document, out.JSON[sha256.Sum256(document)], want)
			}
		}
		if len(hooks) > 0 {
			wantHooks, _ = json.Marshal(hooks)
		}
		if manifest != string(wantManifest) || string(encodedHooks) != string(wantHooks) {
			t.Fatalf("%q:\ngot  %q %s\nwant %q %s", files, manifest, encodedHooks, wantManifest, wantHooks)
		}
	}
	if sound < 1000 {
		t.Fatalf("only %d of the charts were sound", sound)
	}
}
