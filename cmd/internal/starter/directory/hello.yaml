# A HelmChart becomes a Helm release. Change a value and save, and the release is upgraded.
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: hello
  namespace: default
spec:
  # For a published chart, give its name here, with repo and version.
  chart: ./charts/hello
  valuesContent: |
    greeting: Hello from Keelson
