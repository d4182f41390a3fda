package fleet

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"keelson.io/keelson/sync/status"
)

func TestAReportOfMuchTroubleStaysSmall(t *testing.T) {
	const many = 200
	var source status.Report
	for i := range many {
		// JSON takes six bytes for each of these signs.
		item := status.Item{Name: fmt.Sprint("shop/web-", i), Label: "held", Health: status.Failing,
			Message: "https://me:hunter2@example.com \x1b[2J" + strings.Repeat("<", 1000),
			Held:    []status.Hold{{Object: fmt.Sprint("Secret/shop/", i), Reason: "it holds data"}}}
		source.Releases = append(source.Releases, status.Release{Item: item, Chart: "web", Version: "1.0.0", Revision: 1})
	}
	source.Files = []status.File{{Path: "worst.yaml", Item: status.Item{Label: "failed", Health: status.Failing}}}
	note, err := json.Marshal(report{State: Failed, Time: noon, Detail: NewDetail(&source)}.fitted())
	if err != nil || len(note) > maxReport || strings.Contains(string(note), "hunter2") || strings.Contains(string(note), `\u001b`) {
		t.Fatalf("%v, with %d bytes: %s", err, len(note), note)
	}
	d := parseReports(map[string][]byte{statusRef("lab"): note})["lab"].Detail
	if d.Problems[0].Name != "worst.yaml" || len(d.Held) == 0 || len(d.Problems)+d.Omitted.Problems != many+1 ||
		len(d.Held)+d.Omitted.Held != many || len(d.Charts)+d.Omitted.Charts != many {
		t.Errorf("the detail is %+v", d)
	}
}

func TestAReportOfLongCausesStaysSmall(t *testing.T) {
	long := strings.Repeat("<", maxError)
	r := report{Error: long, RejectedFor: long, lag: lag{Waiting: long}}
	for range maxRuns {
		r.Runs = append(r.Runs, run{Commit: strings.Repeat("a", 40), Since: noon, Until: noon})
	}
	if size := r.fitted().size(); size > maxReport {
		t.Errorf("it has %d bytes", size)
	}
}

func TestAnApprovalNamesOnlyWhatIsHeld(t *testing.T) {
	for _, object := range []string{"Namespace/shop", "ClusterRole/system:a #b", "Secret/*/*", `Role/a/"b"\[c]`} {
		var file struct {
			Approve []struct {
				Clusters string
				Objects  []string
			}
		}
		lines := approval("007", []status.Hold{{Object: object}})
		if err := yaml.UnmarshalStrict([]byte(lines), &file); err != nil {
			t.Fatalf("%v in\n%s", err, lines)
		}
		order := file.Approve[0]
		itself, err := path.Match(order.Objects[0], object)
		another, _ := path.Match(order.Objects[0], "Secret/shop/key")
		if err != nil || !itself || another || order.Clusters != "007" {
			t.Errorf("%s: %v in\n%s", object, err, lines)
		}
	}
}
