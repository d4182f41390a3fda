package engine

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"keelson.io/keelson/apply/kube"
)

// DialService connects to "name.namespace.svc:port" at the Service's own
// address, which a node can reach although it can't resolve the name.
func DialService(ctx context.Context, client *kube.Client, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 15 * time.Second}
	host, port, err := net.SplitHostPort(address)
	labels := strings.Split(host, ".")
	if err != nil || len(labels) < 3 || labels[2] != "svc" {
		return dialer.DialContext(ctx, network, address)
	}
	key := kube.Key{Namespace: labels[1], Name: labels[0]}
	o, err := client.Get(ctx, kube.Services, key.Namespace, key.Name, kube.Whole)
	if err != nil {
		return nil, fmt.Errorf("find Service %s: %w", key, err)
	}
	if o == nil {
		return nil, fmt.Errorf("there is no Service %s yet", key)
	}
	var service corev1.Service
	if err := o.Into(&service); err != nil {
		return nil, err
	}
	switch spec := service.Spec; {
	case spec.ExternalName != "":
		host = spec.ExternalName
	case net.ParseIP(spec.ClusterIP) != nil:
		host = spec.ClusterIP
	default:
		host, err = readyEndpoint(ctx, client, key)
		if err != nil {
			return nil, err
		}
	}
	return dialer.DialContext(ctx, network, net.JoinHostPort(host, port))
}

var endpointSlices = kube.Resource{Group: "discovery.k8s.io", Version: "v1", Kind: "EndpointSlice",
	Plural: "endpointslices", Namespaced: true}

// readyEndpoint is what DNS would answer for a headless Service.
func readyEndpoint(ctx context.Context, client *kube.Client, service kube.Key) (string, error) {
	selector := discoveryv1.LabelServiceName + "=" + service.Name
	found, err := client.List(ctx, kube.Selection{Resource: endpointSlices, Namespace: service.Namespace, Labels: selector})
	if err != nil {
		return "", fmt.Errorf("find the endpoints of Service %s: %w", service, err)
	}
	for _, o := range found {
		var slice discoveryv1.EndpointSlice
		if err := o.Into(&slice); err != nil {
			return "", err
		}
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; len(endpoint.Addresses) > 0 && (ready == nil || *ready) {
				return endpoint.Addresses[0], nil
			}
		}
	}
	return "", fmt.Errorf("no pod behind Service %s is ready yet", service)
}
