apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 1
      # With no readiness probe, a container that crashes can be Ready for a moment.
      containers:
        - name: web
          image: busybox:1.37
          {{- if .Values.crash }}
          command: [sh, -c, 'echo the database is missing; sleep 2; exit 3']
          {{- else }}
          command: [sh, -c, 'echo "$PAGE" >/tmp/index.html && exec httpd -f -h /tmp']
          {{- end }}
          env: [{name: PAGE, value: {{ .Values.page | quote }}}]
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  # A fixed address spares each poll a run of kubectl, which is slow under emulation.
  clusterIP: 10.43.0.80
  selector: {app: web}
  ports: [{port: 80}]
