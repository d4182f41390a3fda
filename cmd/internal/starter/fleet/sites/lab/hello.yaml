# These values win over those of the HelmChart, at this site alone.
apiVersion: helm.cattle.io/v1
kind: HelmChartConfig
metadata:
  name: hello
  namespace: default
spec:
  valuesContent: |
    greeting: Hello from lab
