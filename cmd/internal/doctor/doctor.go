// Package doctor checks the whole chain from the kubeconfig to the pods, and
// says what to do about each thing that it finds. It changes nothing.
//
// The JSON form of Report is a promise: fields may be added, and none changes
// its name or meaning.
package doctor

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"keelson.io/keelson/apply/kube"
	"keelson.io/keelson/apply/redact"
	"keelson.io/keelson/cmd/internal/config"
	"keelson.io/keelson/source/dir"
	"keelson.io/keelson/sync/status"
)

// Result is how a check came out, and how bad a finding is.
type Result string

// The results.
const (
	OK Result = "ok"
	// Warning deserves a look, and leaves the report healthy.
	Warning Result = "warning"
	Problem Result = "problem"
	// Skipped needed a cluster that could not be read.
	Skipped Result = "skipped"
)

// Report is all that was checked and found.
type Report struct {
	Healthy bool    `json:"healthy"`
	Checks  []Check `json:"checks"`
	// Findings has problems first, and causes before what follows from them.
	Findings []Finding `json:"findings"`
}

// Check is one link of the chain.
type Check struct {
	Name   string `json:"name"`
	Result Result `json:"result"`
	// Note says what the check is about.
	Note string `json:"note"`
}

// Finding is one thing that is wrong.
type Finding struct {
	Check    string `json:"check"`
	Severity Result `json:"severity"`
	Subject  string `json:"subject"`
	Message  string `json:"message"`
	// Details are further lines, such as the end of a log.
	Details []string `json:"details,omitempty"`
	// Fix is a command or an edit.
	Fix string `json:"fix"`
}

// Options say what to examine.
type Options struct {
	*config.Settings
	Connect     func() (*kube.Client, error)
	Directories []Directory
}

// Directory is a source on this host.
type Directory struct {
	Name, Path string
	Source     *dir.Source
}

// checker holds what the checks share. No check changes it.
type checker struct {
	Options
	// client is nil if the cluster can't be reached, and unreachable says why.
	client      *kube.Client
	unreachable error
	// unread is why the records could not be read.
	unread error
	facts  status.Facts
	report *status.Report
	// nodesErr is why nodes may lack some.
	nodes    nodes
	nodesErr error

	directories []directory
}

// need is what a check can't do without.
type need int

const (
	nothing need = iota
	theCluster
	theRecords
)

// check returns an error only if it could not look.
type check struct {
	name, note string
	needs      need
	run        func(*checker, context.Context) ([]Finding, error)
}

var checks = []check{
	{"cluster", "the kubeconfig, the API server, its add-on APIs and the nodes", nothing, (*checker).checkCluster},
	{"certificates", "when they run out", nothing, (*checker).checkCertificates},
	{"permissions", "this kubeconfig's rights", theCluster, (*checker).checkPermissions},
	{"crds", "missing or old definitions", theCluster, (*checker).checkCRDs},
	{"rivals", "other controllers at work on the same things", theRecords, (*checker).checkOtherControllers},
	{"k3s", "files that k3s applies too", theRecords, (*checker).checkK3s},
	{"servers", "the leader, and each server's files and version", theRecords, (*checker).checkServers},
	{"inotify", "this host's limits on watching directories", nothing, (*checker).checkInotify},
	{"sources", "directories and repositories", nothing, (*checker).checkSources},
	{"files", "failures, held deletions and drift", theRecords, (*checker).checkFiles},
	{"releases", "failures, stuck operations and hooks", theRecords, (*checker).checkReleases},
	{"workloads", "objects that are applied but don't work", theRecords, (*checker).checkWorkloads},
}

// Examine runs every check that it can.
func Examine(ctx context.Context, o Options) *Report {
	e := &checker{Options: o}
	e.gather(ctx)
	r := &Report{Checks: make([]Check, len(checks)), Findings: []Finding{}}
	found := make([][]Finding, len(checks))
	var running sync.WaitGroup
	for i, c := range checks {
		running.Go(func() { r.Checks[i], found[i] = e.run(ctx, c) })
	}
	running.Wait()
	r.Findings = append(r.Findings, slices.Concat(found...)...)
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	r.Healthy = len(r.Findings) == 0 || r.Findings[0].Severity != Problem
	return r
}

func (e *checker) gather(ctx context.Context) {
	e.client, e.unreachable = e.reach(ctx)
	if e.unreachable == nil {
		reader := status.Reader{Client: e.client, Instance: e.Instance, Namespace: e.Namespace, StateDir: e.StateDir}
		e.facts, e.unread = reader.Read(ctx)
		e.nodes, e.nodesErr = e.readNodes(ctx)
	}
	e.report = e.facts.Report()
	for _, d := range e.Directories {
		e.directories = append(e.directories, readDirectory(ctx, d))
	}
}

func (e *checker) run(ctx context.Context, c check) (Check, []Finding) {
	outcome := Check{Name: c.name, Result: OK, Note: c.note}
	if c.needs >= theCluster && e.client == nil || c.needs == theRecords && e.unread != nil {
		outcome.Result = Skipped
		return outcome, nil
	}
	found, err := c.run(e, ctx)
	if err != nil {
		found = append(found, Finding{
			Severity: Warning,
			Subject:  "the " + c.name + " check",
			Message:  "it could not finish: " + err.Error(),
			Fix:      "run keelson doctor again, with the daemon's --kubeconfig or a longer --timeout",
		})
	}
	for i := range found {
		found[i].Check = c.name
		found[i].Message = redact.New().Message(found[i].Message)
		if outcome.Result != Problem {
			outcome.Result = found[i].Severity
		}
	}
	return outcome, found
}

// command is a keelson command on one file or chart.
func command(verb, name string) string { return "keelson " + verb + " " + status.Argument(name) }
