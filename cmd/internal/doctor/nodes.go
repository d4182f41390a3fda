package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"

	"keelson.io/keelson/apply/kube"
)

var nodeResource = kube.Resource{Version: "v1", Kind: "Node", Plural: "nodes"}

// nodeTaints are those that Kubernetes puts on a node for its state, and what each says of it.
var nodeTaints = map[string]string{
	corev1.TaintNodeNotReady:           "is not ready",
	corev1.TaintNodeUnreachable:        "is not ready",
	corev1.TaintNodeUnschedulable:      "is cordoned",
	corev1.TaintNodeNetworkUnavailable: "has no network",
	corev1.TaintNodeDiskPressure:       "is short of disk space",
	corev1.TaintNodeMemoryPressure:     "is short of memory",
	corev1.TaintNodePIDPressure:        "is short of process IDs",
}

// nodes are the cluster's, by name.
type nodes []corev1.Node

// readNodes returns none to a user who may not list them, as Keelson needs no such right.
func (e *checker) readNodes(ctx context.Context) (all nodes, err error) {
	err = e.client.Each(ctx, kube.Selection{Resource: nodeResource}, func(o *kube.Object) error {
		all = append(all, corev1.Node{})
		return o.Into(&all[len(all)-1])
	})
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return all, err
}

// readiness is the node's Ready condition. A node that has none counts as ready, for want of evidence.
func readiness(node *corev1.Node) corev1.NodeCondition {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c
		}
	}
	return corev1.NodeCondition{Status: corev1.ConditionTrue}
}

func notReady(node *corev1.Node) string {
	ready := readiness(node)
	return strings.TrimSuffix("is not ready: "+strings.TrimSuffix(cmp.Or(ready.Message, ready.Reason), "."), ": ")
}

func repairNode(node *corev1.Node) string {
	return "repair the node, its kubelet or its network plugin; " + kubectl("", "describe", "node", node.Name) + " says more"
}

// findings has a warning for each node that is not ready.
func (all nodes) findings() (found []Finding) {
	for i := range all {
		if node := &all[i]; readiness(node).Status != corev1.ConditionTrue {
			found = append(found, Finding{Severity: Warning, Subject: "node " + node.Name, Message: "it " + notReady(node), Fix: repairNode(node)})
		}
	}
	return found
}

// causeOn blames the pod's node, if its Ready condition has that status.
func (all nodes) causeOn(p *corev1.Pod, status corev1.ConditionStatus) cause {
	for i := range all {
		if node := &all[i]; node.Name == p.Spec.NodeName && readiness(node).Status == status {
			return cause{what: fmt.Sprintf("pod %s is on node %s, which %s", p.Name, node.Name, notReady(node)), fix: repairNode(node)}
		}
	}
	return cause{}
}

// causeOfUnschedulable blames the pod's own spec only as far as there are nodes in a state to take it.
func (all nodes) causeOfUnschedulable(p *corev1.Pod, message, place string) cause {
	c := cause{
		what: fmt.Sprintf("pod %s is unschedulable: %s", p.Name, message),
		fix:  "change its resources, nodeSelector, tolerations or volumes in " + place + ", or add a node that fits",
	}
	selected := slices.DeleteFunc(slices.Clone(all), func(node corev1.Node) bool {
		return !labels.SelectorFromSet(p.Spec.NodeSelector).Matches(labels.Set(node.Labels))
	})
	closed := slices.DeleteFunc(slices.Clone(selected), func(node corev1.Node) bool { return closingTaint(&node, p) == "" })
	if len(closed) == 0 {
		return c
	}
	node := &closed[0]
	taint := closingTaint(node, p)
	state, fix := nodeTaints[taint], repairNode(node)
	if taint == corev1.TaintNodeUnschedulable {
		fix = "when the node is fit for work again, run " + kubectl("", "uncordon", node.Name)
	} else if readiness(node).Status != corev1.ConditionTrue {
		state = notReady(node)
	}
	c.what = fmt.Sprintf("%s; node %s %s", strings.TrimSuffix(c.what, "."), node.Name, state)
	if len(closed) < len(selected) {
		fix += "; to run the pod on another node, " + c.fix
	}
	c.fix = fix
	return c
}

// closingTaint is the key of a taint for the node's state that keeps the pod off it, or nothing.
func closingTaint(node *corev1.Node, p *corev1.Pod) string {
	for _, taint := range node.Spec.Taints {
		tolerates := func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Background(), &taint, false) }
		if nodeTaints[taint.Key] != "" && !slices.ContainsFunc(p.Spec.Tolerations, tolerates) {
			return taint.Key
		}
	}
	return ""
}
