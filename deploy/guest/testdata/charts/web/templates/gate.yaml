{{- if .Values.gate }}
apiVersion: batch/v1
kind: Job
metadata:
  name: gate
  annotations: {helm.sh/hook: pre-upgrade}
spec:
  template:
    spec:
      restartPolicy: OnFailure
      terminationGracePeriodSeconds: 1
      containers:
        - name: gate
          image: busybox:1.37
          command: [sh, -c, 'echo waiting; until [ -e /gate/open ]; do sleep 2; done']
          volumeMounts: [{name: gate, mountPath: /gate}]
      volumes:
        - name: gate
          hostPath: {path: /srv/gate, type: DirectoryOrCreate}
{{- end }}
