{{- $bootstrap := .Values.bootstrap.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "keelson.metadata" . | nindent 2 }}
spec:
  replicas: {{ kindIs "invalid" .Values.replicas | ternary (ternary 1 2 $bootstrap) .Values.replicas }}
  selector:
    matchLabels:
      {{- include "keelson.labels" . | nindent 6 }}
  strategy:
    {{- if $bootstrap }}
    # Two pods can't share a node's port.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    # A version that can't start leaves the old pods to apply the fix.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    metadata:
      labels:
        {{- include "keelson.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ toYaml .Values.config | sha256sum | quote }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      # A Service named keelson-something would set KEELSON_ variables.
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | quote }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- if $bootstrap }}
      hostNetwork: true
      dnsPolicy: Default
      tolerations:
        - operator: Exists
      {{- if not .Values.nodeSelector }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      {{- end }}
      {{- else }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "keelson.labels" . | nindent 14 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: keelson
          {{- /* A tag of digits arrives as a number, which only JSON prints whole. */}}
          {{- $tag := .Values.image.tag | default .Chart.AppVersion | toJson | trimAll "\"" }}
          image: {{ printf "%s:%s" .Values.image.repository $tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/keelson/config.yaml
            - --state-dir=/var/lib/keelson
            - --leader-elect
            - --system-namespace={{ .Release.Namespace }}
            - --status-listen={{ if $bootstrap }}127.0.0.1{{ end }}:{{ .Values.statusPort }}
            - --status-token-file=/run/credentials/keelson/status-token
          env:
            - {name: CREDENTIALS_DIRECTORY, value: /run/credentials/keelson}
            {{- if $bootstrap }}
            # The Service's address needs kube-proxy, which may be still to come.
            - {name: KUBERNETES_SERVICE_HOST, value: {{ .Values.bootstrap.apiServerHost | quote }}}
            - {name: KUBERNETES_SERVICE_PORT, value: {{ .Values.bootstrap.apiServerPort | quote }}}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: status, containerPort: {{ .Values.statusPort }}}
          livenessProbe:
            httpGet:
              path: /healthz
              {{- include "keelson.probe" . | nindent 14 }}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              {{- include "keelson.probe" . | nindent 14 }}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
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
              - configMap: {name: {{ .Release.Name | quote }}}
              - configMap:
                  name: {{ .Release.Name }}-site
                  optional: true
                  items:
                    - {key: config.yaml, path: config.yaml.d/site.yaml}
        - name: credentials
          secret:
            secretName: {{ .Values.credentialsSecret | default (printf "%s-credentials" .Release.Name) | quote }}
            optional: true
            defaultMode: 288 # 0440
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
