package preview

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/object"
	"keelson.io/keelson/apply/release"
	"keelson.io/keelson/source/snapshot"
	"keelson.io/keelson/source/validate"
	"keelson.io/keelson/sync/api"
	"keelson.io/keelson/sync/internal/depends"
	"keelson.io/keelson/sync/internal/inputs"
)

// Verdict is what Validate found.
type Verdict struct {
	// Findings are in the order of their places. Only those that are no
	// warnings make the sources unsound.
	Findings []snapshot.Fault `json:"findings"`
	Files    int              `json:"files"`
	Objects  int              `json:"objects"`
	// Unchecked lists the HelmCharts whose chart only the network has.
	Unchecked []string `json:"uncheckedCharts,omitempty"`
}

// Evaluation is a Verdict with the charts that were rendered for it.
type Evaluation struct {
	Verdict
	// Charts are in the order of their files.
	Charts []RenderedChart
}

// RenderedChart is what came of one HelmChart.
type RenderedChart struct {
	HelmChart kube.Key
	File      string
	Chart     release.Chart
	// Objects may be shared with other evaluations, and so must not be changed.
	Objects []object.Wanted
	// Secrets are the values that came from Secrets. Err may hold some.
	Secrets []string
	// Lacking has the values Secrets that it was rendered without.
	Lacking []api.ValuesSecret
	Err     error
}

// Validate checks the sources. It is stricter than a sync, which applies what
// it can: whatever would be ignored is a fault here.
func (o *Offline) Validate(ctx context.Context) (Verdict, error) {
	evaluation, err := o.Evaluate(ctx)
	return evaluation.Verdict, err
}

// Evaluate is Validate, and also gives the objects of the charts.
func (o *Offline) Evaluate(ctx context.Context) (Evaluation, error) {
	o, done := o.withCache()
	defer done()
	return o.survey().evaluate(ctx), context.Cause(ctx)
}

func (s *survey) evaluate(ctx context.Context) Evaluation {
	verdict := Verdict{Objects: len(s.objects)}
	faults := append([]snapshot.Fault{}, s.whole.Faults...)
	for _, file := range s.whole.Files {
		if file.State == snapshot.Parsed || file.State == snapshot.Broken {
			verdict.Files++
		}
		for _, fault := range faultsOf(file) {
			fault.Warning = fault.Advice
			faults = append(faults, fault)
		}
	}
	faults = slices.Concat(faults, s.crossFaults(), s.dependencyFaults(), s.placeholders(), s.foreignFaults())
	expansions := s.expand(ctx)
	kinds := s.kinds(expansions)
	faults = slices.Concat(faults, s.fieldFaults(kinds), s.collisions(expansions))
	var charts []RenderedChart
	for _, o := range s.objects {
		e, isChart := expansions[o]
		if !isChart {
			continue
		}
		charts = append(charts, RenderedChart{
			HelmChart: o.Key(), File: s.name(o.source, o.file.Path), Chart: e.Chart, Objects: e.Objects,
			Secrets: e.Secrets, Lacking: e.Lacking, Err: e.err,
		})
		if errors.Is(e.err, inputs.ErrNotCached) {
			verdict.Unchecked = append(verdict.Unchecked, o.Key().String())
		} else {
			faults = slices.Concat(faults, s.chartFaults(ctx, o, e), s.renderedFieldFaults(kinds, o, e))
		}
	}
	slices.Sort(verdict.Unchecked)
	verdict.Findings = append([]snapshot.Fault{}, s.finish(faults)...)
	return Evaluation{Verdict: verdict, Charts: charts}
}

func faultsOf(file *snapshot.File) []snapshot.Fault {
	if file.State == snapshot.Writing {
		return []snapshot.Fault{{File: file.Path, Cause: "the file is still open for writing", Hint: "try again once the writer has closed it"}}
	}
	return file.Faults
}

var placeholder = regexp.MustCompile(`\$\((vars|cluster)\.[\w./-]+\)`)

// placeholders warns of variables that nothing has filled in.
func (s *survey) placeholders() (faults []snapshot.Fault) {
	for _, o := range s.objects {
		if found := placeholder.Find(o.JSON); found != nil && !o.Is(kube.Secrets) {
			faults = append(faults, s.at(o, snapshot.Fault{Warning: true, Cause: string(found) + " is applied as written",
				Hint: "to have it filled in, list the file under substitute in keelson.yaml"}))
		}
	}
	return faults
}

// isPackaged is true of the HelmCharts that k3s and RKE2 bring themselves.
func isPackaged(chart kube.Key) bool {
	isTraefik := chart.Name == "traefik" || chart.Name == "traefik-crd"
	return chart.Namespace == "kube-system" && (isTraefik || strings.HasPrefix(chart.Name, "rke2-"))
}

func (s *survey) crossFaults() []snapshot.Fault {
	type place struct {
		file string
		line int
	}
	faults := validate.Snapshot(s.whole)
	objects := map[place]*stated{}
	for _, o := range s.objects {
		objects[place{s.name(o.source, o.file.Path), o.line}] = o
	}
	for i, fault := range faults {
		if o := objects[place{fault.File, fault.Line}]; o != nil && o.line > 0 {
			fault.Warning = fault.Warning && isPackaged(api.ChartOf(o.Key(), o.Annotations))
			faults[i] = s.at(o, fault)
		}
	}
	return faults
}

// dependencyFaults builds the graph that the loops would, and asks it.
func (s *survey) dependencyFaults() []snapshot.Fault {
	type edges struct{ needs, parts []depends.Node }
	nodes := map[depends.Node]*edges{}
	complete := len(s.whole.Unknown) == 0
	for _, source := range s.offline.Sources {
		for _, file := range source.Snapshot.Files {
			complete = complete && !file.HidesObjects()
			if file.State != snapshot.Disabled {
				nodes[depends.File(source.Name+":"+file.Path)] = &edges{}
			}
		}
	}
	askers := map[depends.Node]*stated{}
	for _, o := range s.objects {
		node := depends.File(o.source.Name + ":" + o.file.Path)
		if o.Is(api.HelmCharts) && !o.isPatch() {
			nodes[node].parts = append(nodes[node].parts, depends.Chart(o.Key()))
			node = depends.Chart(o.Key())
			nodes[node] = &edges{}
		}
		if needs := depends.Parse(o.Annotations[api.DependsOnAnnotation], o.source.Name, cmp.Or(o.Namespace, "kube-system")); len(needs) > 0 {
			nodes[node].needs, askers[node] = append(nodes[node].needs, needs...), cmp.Or(askers[node], o)
		}
	}
	graph := depends.New(func(depends.Node) {})
	for node, e := range nodes {
		// A chart may come with the cluster, or be in a file that can't be read.
		e.needs = slices.DeleteFunc(e.needs, func(n depends.Node) bool {
			key, isChart := n.AsChart()
			return isChart && nodes[n] == nil && (isPackaged(key) || !complete)
		})
		graph.Link(node, e.needs, e.parts)
		graph.Set(node, depends.Readiness{Ready: true})
	}
	var faults []snapshot.Fault
	for node, o := range askers {
		if needs := graph.Needs(node); !needs.Ready {
			faults = append(faults, s.at(o, snapshot.Fault{Cause: needs.Why}, "metadata", "annotations", api.DependsOnAnnotation))
		}
	}
	return faults
}
