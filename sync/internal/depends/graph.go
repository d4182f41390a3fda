// Package depends orders files and charts by what they wait for.
package depends

import (
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"keelson.io/keelson/apply/kube"
)

// Node is "file source:path" or "HelmChart namespace/name".
type Node string

const (
	filePrefix  = "file "
	chartPrefix = "HelmChart "
)

// File is the node of a file, named "source:path".
func File(name string) Node { return Node(filePrefix + name) }

// Chart is the node of a HelmChart.
func Chart(key kube.Key) Node { return Node(chartPrefix + key.String()) }

// AsFile returns the file's name, if the node is one.
func (n Node) AsFile() (string, bool) { return strings.CutPrefix(string(n), filePrefix) }

// AsChart returns the HelmChart's key, if the node is one.
func (n Node) AsChart() (kube.Key, bool) {
	rest, ok := strings.CutPrefix(string(n), chartPrefix)
	namespace, name, _ := strings.Cut(rest, "/")
	return kube.Key{Namespace: namespace, Name: name}, ok
}

// Parse reads a list with commas. A name with a manifest's extension is a
// file, by default in source; any other is a HelmChart, by default in namespace.
func Parse(list, source, namespace string) []Node {
	var nodes []Node
	for _, name := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == '\n' }) {
		name = strings.TrimSpace(name)
		switch extension := strings.ToLower(path.Ext(name)); {
		case name == "":
		case extension != ".yaml" && extension != ".yml" && extension != ".json":
			key := kube.Key{Namespace: namespace, Name: strings.TrimPrefix(name, "HelmChart/")}
			if before, after, ok := strings.Cut(key.Name, "/"); ok {
				key = kube.Key{Namespace: before, Name: after}
			}
			nodes = append(nodes, Chart(key))
		case strings.Contains(name, ":"):
			nodes = append(nodes, File(name))
		default:
			nodes = append(nodes, File(source+":"+path.Clean(name)))
		}
	}
	return nodes
}

// Strings gives the nodes as a record keeps them.
func Strings(nodes []Node) []string {
	var names []string
	for _, n := range nodes {
		names = append(names, string(n))
	}
	return names
}

// Nodes is the inverse of Strings.
func Nodes(names []string) []Node {
	var nodes []Node
	for _, name := range names {
		nodes = append(nodes, Node(name))
	}
	return nodes
}

// Readiness is how a node is doing.
type Readiness struct {
	Ready bool
	// Stalled says that waiting alone won't make it ready.
	Stalled bool
	// Pending says that it is about to be looked at, and nothing is known until then.
	Pending bool
	Why     string
}

type vertex struct {
	Readiness
	// needs come first. parts, a file's HelmCharts, only count for readiness.
	needs, parts []Node
	leaving      bool
}

// Graph is safe for concurrent use.
type Graph struct {
	wake func(Node)

	mu       sync.Mutex
	vertices map[Node]*vertex
	watchers map[Node]map[Node]bool
	// unready has the vertices that are not ready, or are stalled.
	unready map[Node]bool
}

// New calls wake, which must not block, for each node that has a reason to look again.
func New(wake func(Node)) *Graph {
	return &Graph{wake: wake, vertices: map[Node]*vertex{}, watchers: map[Node]map[Node]bool{}, unready: map[Node]bool{}}
}

// Link adds the node if it is new, and sets its edges.
func (g *Graph) Link(n Node, needs, parts []Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	v := g.vertices[n]
	if v != nil && slices.Equal(v.needs, needs) && slices.Equal(v.parts, parts) {
		return
	}
	if v == nil {
		v = &vertex{}
		g.vertices[n] = v
		g.setReadiness(n, Readiness{Pending: true})
	}
	g.unlink(n, v)
	v.needs, v.parts = needs, parts
	for _, other := range slices.Concat(needs, parts) {
		if g.watchers[other] == nil {
			g.watchers[other] = map[Node]bool{}
		}
		g.watchers[other][n] = true
	}
	g.wakeWatchers(n)
}

// MarkPending marks the node, which is added if it is new, as about to change.
func (g *Graph) MarkPending(n Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.vertices[n] == nil {
		g.vertices[n] = &vertex{}
		g.wakeWatchers(n)
	}
	g.setReadiness(n, Readiness{Pending: true})
}

func (g *Graph) setReadiness(n Node, s Readiness) {
	g.vertices[n].Readiness = s
	if s.Ready && !s.Stalled {
		delete(g.unready, n)
	} else {
		g.unready[n] = true
	}
}

// Unready lists the nodes that are not ready, or are stalled, in no order.
func (g *Graph) Unready() []Node {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.unready))
}

func (g *Graph) unlink(n Node, v *vertex) {
	for _, other := range slices.Concat(v.needs, v.parts) {
		delete(g.watchers[other], n)
		if len(g.watchers[other]) == 0 {
			delete(g.watchers, other)
		}
	}
}

func (g *Graph) wakeWatchers(n Node) {
	for watcher := range g.watchers[n] {
		g.wake(watcher)
	}
}

// Remove forgets the node.
func (g *Graph) Remove(n Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if v := g.vertices[n]; v != nil {
		delete(g.vertices, n)
		delete(g.unready, n)
		g.unlink(n, v)
		g.wakeWatchers(n)
	}
}

// Set says how a linked node is doing.
func (g *Graph) Set(n Node, s Readiness) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if v := g.vertices[n]; v != nil && v.Readiness != s {
		g.setReadiness(n, s)
		g.wakeWatchers(n)
	}
}

// SetLeaving says whether a linked node is on its way out.
func (g *Graph) SetLeaving(n Node, leaving bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if v := g.vertices[n]; v != nil {
		v.leaving = leaving
	}
}

// Readiness returns how the node is doing, if it is known.
func (g *Graph) Readiness(n Node) (Readiness, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if v := g.vertices[n]; v != nil {
		return v.Readiness, true
	}
	return Readiness{}, false
}

// Needs says whether all that the node needs is ready, and if not, why.
func (g *Graph) Needs(n Node) Readiness {
	g.mu.Lock()
	defer g.mu.Unlock()
	v := g.vertices[n]
	if v == nil || len(v.needs) == 0 {
		return Readiness{Ready: true}
	}
	if cycle := g.pathTo(n, n, map[Node]bool{}); cycle != nil {
		chain := string(n) + " -> " + strings.Join(Strings(cycle), " -> ")
		return Readiness{Stalled: true, Why: "keelson.io/depends-on forms a cycle: " + chain + "; remove one of these dependencies"}
	}
	for _, needed := range v.needs {
		switch other := g.vertices[needed]; {
		case other == nil:
			why := "depends on " + string(needed) + ", which doesn't exist; add it, or correct keelson.io/depends-on"
			return Readiness{Stalled: true, Why: why}
		case !other.Ready:
			return Readiness{Stalled: other.Stalled, Why: "waiting for " + string(needed) + " to be ready"}
		}
	}
	return Readiness{Ready: true}
}

// WaitsFor reports whether n depends on other, directly or through further nodes.
func (g *Graph) WaitsFor(n, other Node) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	v := g.vertices[n]
	return v != nil && slices.ContainsFunc(v.needs, func(needed Node) bool {
		return needed == other || g.pathTo(needed, other, map[Node]bool{}) != nil
	})
}

func (g *Graph) pathTo(from, to Node, seen map[Node]bool) []Node {
	v := g.vertices[from]
	if v == nil || seen[from] {
		return nil
	}
	seen[from] = true
	for _, next := range slices.Concat(v.needs, v.parts) {
		if next == to {
			return []Node{to}
		}
		if rest := g.pathTo(next, to, seen); rest != nil {
			return append([]Node{next}, rest...)
		}
	}
	return nil
}

// Dependents reports whether anything needs the node, and names one such that
// is leaving too and so must go first.
func (g *Graph) Dependents(n Node) (needed bool, first Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for watcher := range g.watchers[n] {
		if v := g.vertices[watcher]; slices.Contains(v.needs, n) && g.pathTo(n, watcher, map[Node]bool{}) == nil {
			needed = true
			if v.leaving && (first == "" || watcher < first) {
				first = watcher
			}
		}
	}
	return needed, first
}
