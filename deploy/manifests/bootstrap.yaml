# Written by `make generate` from deploy/chart. docs/guides/install.md says how to use it.
---
# Source: keelson/templates/access.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "keelson"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: keelson
    app.kubernetes.io/instance: "keelson"
---
# Source: keelson/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: "keelson"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: keelson
    app.kubernetes.io/instance: "keelson"
data:
  config.yaml: |
    {}
---
# Source: keelson/templates/access.yaml
# Keelson applies whatever the repository holds, RBAC included.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "kube-system:keelson"
  labels:
    app.kubernetes.io/name: keelson
    app.kubernetes.io/instance: "keelson"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: "keelson", namespace: "kube-system"}
---
# Source: keelson/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "keelson"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: keelson
    app.kubernetes.io/instance: "keelson"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: keelson
      app.kubernetes.io/instance: "keelson"
  strategy:
    # Two pods can't share a node's port.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: keelson
        app.kubernetes.io/instance: "keelson"
      annotations:
        checksum/config: "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"
    spec:
      serviceAccountName: "keelson"
      # A Service named keelson-something would set KEELSON_ variables.
      enableServiceLinks: false
      priorityClassName: "system-cluster-critical"
      hostNetwork: true
      dnsPolicy: Default
      tolerations:
        - operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: keelson
          image: "keelson.io/keelson:dev"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/keelson/config.yaml
            - --state-dir=/var/lib/keelson
            - --leader-elect
            - --system-namespace=kube-system
            - --status-listen=127.0.0.1:9440
            - --status-token-file=/run/credentials/keelson/status-token
          env:
            - {name: CREDENTIALS_DIRECTORY, value: /run/credentials/keelson}
            # The Service's address needs kube-proxy, which may be still to come.
            - {name: KUBERNETES_SERVICE_HOST, value: "127.0.0.1"}
            - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
          ports:
            - {name: status, containerPort: 9440}
          livenessProbe:
            httpGet:
              path: /healthz
              port: status
              host: 127.0.0.1
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: status
              host: 127.0.0.1
            timeoutSeconds: 5
          resources: {"requests":{"cpu":"10m","memory":"96Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/keelson, readOnly: true}
            - {name: credentials, mountPath: /run/credentials/keelson, readOnly: true}
            - {name: state, mountPath: /var/lib/keelson}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          projected:
            sources:
              - configMap: {name: "keelson"}
              - configMap:
                  name: keelson-site
                  optional: true
                  items:
                    - {key: config.yaml, path: config.yaml.d/site.yaml}
        - name: credentials
          secret:
            secretName: "keelson-credentials"
            optional: true
            defaultMode: 288 # 0440
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
