package e2e

import (
	"encoding/base64"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"keelson.io/keelson/cmd/internal/harness"
	"keelson.io/keelson/deploy/throwaway"
)

var (
	differenceSequences = flag.Int("difference.sequences", 36, "how many sequences of manifests TestDifference draws")
	differenceSeed      = flag.Uint64("difference.seed", 1, "the seed of TestDifference")
)

const differenceSteps = 3

// cohort is the sequences that have one first writer, and that Keelson goes on with in one way.
// They share a file or a release, so that a step costs a few processes however many they are.
type cohort struct {
	name string
	// tool writes every step of each object's twin. Unless keelsonFirst, it writes the object's first step too.
	tool         string
	keelsonFirst bool
	// serverSide is the HelmChart's field. With none, the objects are in a file.
	serverSide string
	sequences  []*sequence
}

type sequence struct {
	name      string
	manifests []manifest
	// twinStrayed is set once the tool has refused a step, or got one wrong.
	twinStrayed bool
	// failed is set once a fault has been reported, which the later steps would only repeat.
	failed bool
	// defaults are the values that a new object would have got at the last step, unasked.
	defaults leaves
}

// TestDifference has Keelson carry out random edits, and kubectl or Helm the same edits on a twin of each
// object. Every manifest is valid, so Keelson must succeed even where the tool does not.
func TestDifference(t *testing.T) {
	// No controller is needed, and thousands of workloads would keep them busy.
	s := harness.NewPrivate(t, throwaway.Options{Bare: true})
	cohorts := []*cohort{
		{name: "file", tool: "kubectl", keelsonFirst: true},
		{name: "release", tool: "helm3", keelsonFirst: true, serverSide: "auto"},
		{name: "client-side", tool: "kubectl"},
		{name: "server-side", tool: "kubectl --server-side"},
		{name: "helm3", tool: "helm3", serverSide: "auto"},
		{name: "helm3-patched", tool: "helm3", serverSide: "false"},
		{name: "helm4", tool: "helm4", serverSide: "auto"},
	}
	random := rand.New(rand.NewPCG(*differenceSeed, 0)) //nolint:gosec // A seed must give the same run.
	for i := range *differenceSequences {
		c := cohorts[random.IntN(len(cohorts))]
		manifests := drawSequence(random, drawnKinds[i%len(drawnKinds)], differenceSteps)
		c.sequences = append(c.sequences, &sequence{name: fmt.Sprint("s", i), manifests: manifests})
	}
	cohorts = slices.DeleteFunc(cohorts, func(c *cohort) bool { return len(c.sequences) == 0 })
	client, err := dynamic.NewForConfig(s.Cluster.Config)
	s.Must(err)
	oracle := differenceOracle{t: t, s: s, client: client}

	for step := range differenceSteps {
		for _, c := range cohorts {
			c.runTool(s, step, "-twin")
			if step == 0 && !c.keelsonFirst {
				c.runTool(s, step, "").WantExit(0)
			} else {
				c.save(s, step)
			}
		}
		// A hold would be fair for a LoadBalancer, but a held release applies nothing further.
		s.Keelson("sync", "--allow-delete", "--timeout=30m").WantExit(0).WantNoOutput("ignored the edit")
		oracle.check(cohorts, step)
	}
	strayed := 0
	for _, c := range cohorts {
		for _, q := range c.sequences {
			if q.twinStrayed {
				strayed++
			}
		}
	}
	t.Logf("%d sequences of %d manifests; kubectl or Helm refused a step or got one wrong in %d",
		*differenceSequences, differenceSteps, strayed)
}

func (q *sequence) at(step int, namespace, suffix string) manifest {
	m := maps.Clone(q.manifests[step])
	m["metadata"] = joined(m["metadata"], manifest{"name": q.name + suffix, "namespace": namespace})
	return m
}

func (c *cohort) documents(s *harness.Scene, step int, suffix string) string {
	var text strings.Builder
	for _, q := range c.sequences {
		text.WriteString("---\n" + toJSON(q.at(step, s.Namespace, suffix)) + "\n")
	}
	return text.String()
}

func (c *cohort) chart(s *harness.Scene, step int, suffix string) harness.Chart {
	return s.Chart(c.name+suffix, fmt.Sprintf("1.0.%d", step), harness.Files{"templates/all.yaml": c.documents(s, step, suffix)})
}

// runTool writes a step with kubectl or Helm. Both go on to the next object after a refusal.
func (c *cohort) runTool(s *harness.Scene, step int, suffix string) *harness.Result {
	if flags, isKubectl := strings.CutPrefix(c.tool, "kubectl"); isKubectl {
		path := filepath.Join(s.Dir, "kubectl.yaml")
		s.Write(path, c.documents(s, step, suffix))
		return s.Kubectl(append([]string{"apply", "--validate=false", "-f", path}, strings.Fields(flags)...)...)
	}
	args := []string{"upgrade", "--install", "--disable-openapi-validation", "--qps=1000", "--burst-limit=1000",
		c.name + suffix, c.chart(s, step, suffix).Path}
	if c.tool == "helm4" {
		return s.Helm4(args...)
	}
	return s.Helm3(args...)
}

// save puts a step where Keelson reads it.
func (c *cohort) save(s *harness.Scene, step int) {
	text := c.documents(s, step, "")
	if c.serverSide != "" {
		text = flowChart(c.name, "", fmt.Sprintf("chart: %q, serverSide: %q", c.chart(s, step, "").Publish(), c.serverSide))
	}
	s.Write(c.name+".yaml", text)
}

// differenceOracle judges live objects by their manifests and the API server alone.
type differenceOracle struct {
	t      *testing.T
	s      *harness.Scene
	client dynamic.Interface
}

func (o differenceOracle) check(cohorts []*cohort, step int) {
	live := map[string]leaves{}
	for _, kind := range drawnKinds {
		for _, object := range o.s.List(kind.kind, "") {
			live[object.GetName()] = leavesOf(object.Object)
		}
	}
	for _, c := range cohorts {
		for _, q := range c.sequences {
			if q.failed || step == 0 && !c.keelsonFirst {
				continue
			}
			ours, twin := live[q.name], live[q.name+"-twin"]
			fresh := o.fresh(q, step)
			q.allowKeptDefaults(step, ours, fresh)
			faults := q.faults(step, ours, fresh)
			q.twinStrayed = q.twinStrayed || len(q.faults(step, twin, fresh)) > 0
			if !q.twinStrayed {
				faults = append(faults, differences(ours, twin, fresh)...)
			}
			q.failed = len(faults) > 0
			if q.failed {
				o.t.Errorf("%s of %s, step %d:\n  %s\nmanifests: %s", q.name, c.name, step, strings.Join(faults, "\n  "), toJSON(q.manifests[:step+1]))
			}
		}
	}
}

// fresh is what the step's manifest would become in an empty cluster.
func (o differenceOracle) fresh(q *sequence, step int) leaves {
	object := &unstructured.Unstructured{Object: q.at(step, o.s.Namespace, "-fresh")}
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	created, err := o.client.Resource(resource).Namespace(o.s.Namespace).Create(o.t.Context(), object, options)
	o.s.Must(err)
	return leavesOf(created.Object)
}

// allowKeptDefaults gives fresh the defaults that live got at the last step and has kept, as the server
// never works one out again. An imagePullPolicy, for one, stays when the image gains a tag.
func (q *sequence) allowKeptDefaults(step int, live, fresh leaves) {
	stated, defaults := leavesOf(q.manifests[step]), leaves{}
	for path := range fresh {
		if _, isStated := stated[path]; isStated {
			continue
		}
		if kept, was := q.defaults[path]; was && kept == live[path] {
			fresh[path] = kept
		}
		defaults[path] = fresh[path]
	}
	q.defaults = defaults
}

// faults lists what the last manifest states and live doesn't, and what live has only from an earlier one.
func (q *sequence) faults(step int, live, fresh leaves) []string {
	var faults []string
	last := leavesOf(q.manifests[step])
	for path, want := range last {
		if live[path] != want {
			faults = append(faults, fmt.Sprintf("%s is %q, and the manifest says %q", path, live[path], want))
		}
	}
	for _, earlier := range q.manifests[:step] {
		for path, old := range leavesOf(earlier) {
			if live[path] == old && last[path] != old && fresh[path] != old {
				faults = append(faults, fmt.Sprintf("%s is still %q", path, old))
			}
		}
	}
	return faults
}

// allocated matches what the server picks for each Service.
var allocated = regexp.MustCompile(`\.(clusterIP|clusterIPs.*|nodePort|healthCheckNodePort)$`)

// differences lists where Keelson's object is like neither the tool's nor a new one.
func differences(ours, twin, fresh leaves) []string {
	var found []string
	all := maps.Clone(ours)
	maps.Copy(all, twin)
	for path := range all {
		if ours[path] != twin[path] && ours[path] != fresh[path] && !strings.HasPrefix(path, ".metadata") && !allocated.MatchString(path) {
			found = append(found, fmt.Sprintf("%s is %q, with the tool %q, and when new %q", path, ours[path], twin[path], fresh[path]))
		}
	}
	return found
}

// leaves maps the paths in an object to their values. An item that has a name goes by that name, and the
// list itself then has the names in their order.
type leaves map[string]string

func leavesOf(object manifest) leaves {
	all := leaves{}
	metadata, _ := object["metadata"].(manifest)
	all.add("", joined(object, manifest{"status": nil, "stringData": nil,
		"metadata": manifest{"labels": metadata["labels"], "annotations": metadata["annotations"]}}))
	text, _ := object["stringData"].(manifest)
	for key, value := range text {
		all[".data."+key] = base64.StdEncoding.EncodeToString(fmt.Append(nil, value))
	}
	return all
}

func (l leaves) add(path string, value any) {
	switch v := value.(type) {
	case nil:
	case manifest:
		for name, field := range v {
			l.add(path+"."+name, field)
		}
	case []any:
		var order []string
		for i, item := range v {
			key := fmt.Sprint(i)
			if fields, _ := item.(manifest); fields["name"] != nil {
				key = fmt.Sprint(fields["name"])
			}
			order = append(order, key)
			l.add(path+"["+key+"]", item)
		}
		l[path] = strings.Join(order, ",")
	default:
		l[path] = fmt.Sprint(v)
	}
}
