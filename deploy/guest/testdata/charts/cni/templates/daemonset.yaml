apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cni
spec:
  selector:
    matchLabels: {app: cni}
  template:
    metadata:
      labels: {app: cni}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 1
      containers:
        - name: install
          image: busybox:1.37
          command: [sh, -c, 'echo "$CONFIG" >/net.d/new && mv /net.d/new /net.d/bridge.conflist && exec sleep 2147483647']
          env: [{name: CONFIG, value: {{ .Files.Get "bridge.conflist" | toJson }}}]
          volumeMounts: [{name: config, mountPath: /net.d}]
      volumes:
        - name: config
          hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}
