apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
authentication:
  x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}
# Nothing answers there, but without an address each pod gets a warning.
clusterDNS: [10.43.0.10]
runtimeRequestTimeout: 10m
