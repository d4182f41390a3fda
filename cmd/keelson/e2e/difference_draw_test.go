package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
)

// manifest is an object, or a part of one, of any kind.
type manifest = map[string]any

// drawer draws valid manifests. It gives most choices the answer that they had in the last draw,
// so that one manifest reads like an edit of the one before.
type drawer struct {
	random  *rand.Rand
	answers map[string]int
}

// omitted stands for a field that is left out, where nil is an explicit null.
type omitted struct{}

func (d *drawer) oneOf(choice string, options ...any) any {
	answer, asked := d.answers[choice]
	if !asked || d.random.IntN(3) == 0 {
		answer = d.random.IntN(len(options))
		d.answers[choice] = answer
	}
	return options[answer]
}

func (d *drawer) maybe(choice string, options ...any) any {
	return d.oneOf(choice, append(options, omitted{})...)
}

// someOf gives a list of some of the items, forwards or backwards.
func (d *drawer) someOf(choice string, items ...any) any {
	var list []any
	for i, item := range items {
		if d.oneOf(fmt.Sprint(choice, i), true, false) == true {
			list = append(list, item)
		}
	}
	if d.oneOf(choice+" backwards", true, false, false) == true {
		slices.Reverse(list)
	}
	if len(list) == 0 {
		return omitted{}
	}
	return list
}

func (d *drawer) pairs(choice string) any {
	return d.maybe(choice, manifest{"a": "1"}, manifest{"a": "2", "b": "1"}, manifest{"b": "2", "c": "1"})
}

func joined(parts ...any) manifest {
	all := manifest{}
	for _, part := range parts {
		if fields, ok := part.(manifest); ok {
			maps.Copy(all, fields)
		}
	}
	return all
}

func fragment(text string) manifest {
	var fields manifest
	if err := json.Unmarshal([]byte(text), &fields); err != nil {
		panic(err)
	}
	return fields
}

func withoutOmitted(value any) any {
	switch v := value.(type) {
	case manifest:
		fields := manifest{}
		for name, field := range v {
			if _, skip := field.(omitted); !skip {
				fields[name] = withoutOmitted(field)
			}
		}
		return fields
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = withoutOmitted(item)
		}
		return items
	}
	return value
}

func (d *drawer) probe(choice string) any {
	handler := d.oneOf(choice+" handler", fragment(`{"httpGet": {"path": "/ok", "port": 81}}`), fragment(`{"tcpSocket": {"port": 82}}`),
		fragment(`{"exec": {"command": ["true"]}}`), fragment(`{"grpc": {"port": 83}}`), fragment(`{"httpGet": null, "tcpSocket": {"port": 84}}`))
	return d.maybe(choice, joined(handler, manifest{"periodSeconds": d.maybe(choice+" period", 7, 21)}))
}

func (d *drawer) variable(name string) manifest {
	return joined(manifest{"name": name}, d.oneOf("variable "+name, manifest{"value": "x"}, manifest{"value": "y"},
		fragment(`{"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}`),
		fragment(`{"valueFrom": {"configMapKeyRef": {"name": "c", "key": "k", "optional": true}}}`),
		fragment(`{"value": null, "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}`)))
}

func (d *drawer) volume(name string) manifest {
	return joined(manifest{"name": name}, d.oneOf("volume "+name, nil, fragment(`{"emptyDir": {"medium": "Memory"}}`),
		fragment(`{"configMap": {"name": "c"}}`), fragment(`{"secret": {"secretName": "s", "defaultMode": 256}}`),
		fragment(`{"hostPath": {"path": "/srv"}}`), fragment(`{"emptyDir": null, "persistentVolumeClaim": {"claimName": "p"}}`)))
}

func (d *drawer) template(restart any) manifest {
	main := manifest{
		"name": "main", "image": d.oneOf("image", "example.test/a", "example.test/a:1", "example.test/a:2"),
		"imagePullPolicy": d.maybe("pull", "Never", "Always"),
		"args":            d.someOf("args", "-a", "-b"),
		"env":             d.someOf("env", d.variable("A"), d.variable("B"), d.variable("C")),
		"ports": d.someOf("ports", manifest{"name": "web", "containerPort": d.oneOf("web", 80, 8080)},
			manifest{"containerPort": 53, "protocol": d.maybe("dns", "UDP", "TCP")}),
		"livenessProbe": d.probe("liveness"), "readinessProbe": d.probe("readiness"),
		"lifecycle": d.maybe("lifecycle", fragment(`{"preStop": {"exec": {"command": ["stop"]}}}`),
			fragment(`{"preStop": {"httpGet": {"port": 85}}}`)),
		"resources": d.maybe("resources", nil, fragment(`{"limits": {"memory": "1Gi"}}`), fragment(`{"requests": {"cpu": "100m"}}`)),
	}
	containers := d.oneOf("containers", []any{main}, []any{main, manifest{"name": "side", "image": "example.test/side:1"}})
	return manifest{
		"metadata": manifest{"labels": manifest{"app": "a"}, "annotations": d.pairs("pod annotations")},
		"spec": manifest{
			"containers": containers, "restartPolicy": restart,
			"volumes":            d.someOf("volumes", d.volume("one"), d.volume("two")),
			"nodeSelector":       d.pairs("nodeSelector"),
			"serviceAccountName": d.maybe("account", "robot", "other"),
			"tolerations":        d.someOf("tolerations", manifest{"key": "k", "operator": "Exists"}, manifest{"key": "l", "value": "v"}),
			"securityContext": d.maybe("security", fragment(`{"seccompProfile": {"type": "RuntimeDefault"}}`),
				fragment(`{"runAsUser": 7, "seccompProfile": {"type": "Localhost", "localhostProfile": "p"}}`)),
		},
	}
}

func (d *drawer) workload(more manifest) manifest {
	selector := fragment(`{"matchLabels": {"app": "a"}}`)
	return manifest{"spec": joined(more, manifest{"selector": selector, "template": d.template(omitted{})})}
}

func (d *drawer) strategy(other string, rolling manifest) any {
	return d.maybe("strategy", manifest{"type": other}, manifest{"type": other, "rollingUpdate": nil},
		manifest{"type": "RollingUpdate"}, manifest{"rollingUpdate": rolling})
}

func (d *drawer) service() manifest {
	web := manifest{"name": "web", "port": d.oneOf("port", 80, 81), "targetPort": d.maybe("target", 8080, "web")}
	dns := manifest{"name": "dns", "port": 53, "protocol": d.maybe("dns", "UDP", "TCP")}
	return manifest{"spec": joined(
		manifest{"ports": d.oneOf("ports", []any{web}, []any{web, dns}, []any{dns, web}, []any{dns}), "selector": d.pairs("selector")},
		d.maybe("affinity", manifest{"sessionAffinity": "ClientIP"},
			fragment(`{"sessionAffinity": "ClientIP", "sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 60}}}`)),
		d.maybe("type", manifest{"type": "ClusterIP"}, manifest{"clusterIP": "None"}, manifest{"type": "NodePort"},
			manifest{"type": "NodePort", "externalTrafficPolicy": "Local"}, manifest{"type": "ExternalName", "externalName": "a.localhost"},
			manifest{"type": "LoadBalancer", "externalTrafficPolicy": d.maybe("traffic", "Local")}))}
}

// drawnKind draws all of one kind's manifest but its type and metadata.
type drawnKind struct {
	apiVersion, kind string
	draw             func(*drawer) manifest
}

var drawnKinds = []drawnKind{
	{"apps/v1", "Deployment", func(d *drawer) manifest {
		return d.workload(manifest{"replicas": d.maybe("replicas", 0, 3), "strategy": d.strategy("Recreate", manifest{"maxSurge": 2})})
	}},
	{"apps/v1", "StatefulSet", func(d *drawer) manifest {
		return d.workload(manifest{"serviceName": "a", "updateStrategy": d.strategy("OnDelete", manifest{"partition": 2})})
	}},
	{"apps/v1", "DaemonSet", func(d *drawer) manifest {
		return d.workload(manifest{"updateStrategy": d.strategy("OnDelete", manifest{"maxUnavailable": 2})})
	}},
	{"batch/v1", "CronJob", func(d *drawer) manifest {
		job := manifest{"backoffLimit": d.maybe("backoff", 1, 2), "template": d.template(d.oneOf("restart", "Never", "OnFailure"))}
		return manifest{"spec": manifest{"schedule": "0 0 1 1 *", "suspend": d.maybe("suspend", true), "jobTemplate": manifest{"spec": job}}}
	}},
	{"v1", "Service", (*drawer).service},
	{"v1", "ConfigMap", func(d *drawer) manifest {
		return d.oneOf("data", manifest{"data": d.pairs("text")}, fragment(`{"binaryData": {"a": "AAE="}}`)).(manifest)
	}},
	{"v1", "Secret", func(d *drawer) manifest {
		return manifest{"stringData": d.pairs("text"), "data": d.maybe("data", manifest{"z": "AAE="})}
	}},
	{"networking.k8s.io/v1", "Ingress", func(d *drawer) manifest {
		backend := d.oneOf("backend", fragment(`{"service": {"name": "a", "port": {"number": 80}}}`),
			fragment(`{"service": {"name": "a", "port": {"name": "web"}}}`), fragment(`{"resource": {"kind": "Bucket", "name": "b"}}`))
		return manifest{"spec": manifest{"defaultBackend": backend, "ingressClassName": d.maybe("class", "one", "two"),
			"rules": d.someOf("rules", manifest{"host": "a.localhost"}, manifest{"host": "b.localhost"})}}
	}},
	{"policy/v1", "PodDisruptionBudget", func(d *drawer) manifest {
		return manifest{"spec": joined(fragment(`{"selector": {"matchLabels": {"app": "a"}}}`), d.oneOf("budget",
			manifest{"minAvailable": 1}, manifest{"maxUnavailable": "50%"}, manifest{"minAvailable": nil, "maxUnavailable": 2}))}
	}},
}

// drawSequence draws one object's manifests, as JSON would give them, without its name.
func drawSequence(random *rand.Rand, kind drawnKind, steps int) []manifest {
	d := &drawer{random: random, answers: map[string]int{}}
	sequence := make([]manifest, steps)
	for i := range sequence {
		head := manifest{"apiVersion": kind.apiVersion, "kind": kind.kind,
			"metadata": manifest{"labels": d.pairs("labels"), "annotations": d.pairs("annotations")}}
		sequence[i] = fragment(toJSON(withoutOmitted(joined(head, kind.draw(d)))))
	}
	return sequence
}

func toJSON(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}
