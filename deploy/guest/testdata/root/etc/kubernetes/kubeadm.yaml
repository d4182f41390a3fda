apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 10.0.0.1}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
# Any fixed version keeps kubeadm from looking one up; it only makes certificates here.
kubernetesVersion: v1.34.0
# RSA keys are slow to make under emulation.
encryptionAlgorithm: ECDSA-P256
networking: {serviceSubnet: 10.43.0.0/16}
apiServer: {certSANs: [127.0.0.1]}
