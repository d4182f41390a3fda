apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: plain
spec:
  repo: https://charts.example.com/stable
  chart: plain
  version: 1.0.0
---
apiVersion: helm.cattle.io/v1
kind: HelmChart # with keys in another order, quotes and comments
metadata:
  name: quoted
  labels:
    version: 9.0.0

spec:
  # Values may have keys of the same names.
  valuesContent: |
    chart: other
    version: 2.0.0

  version: "2.0.0" # why
  chart: 'quoted'
  repo: "https://charts.example.com"
  set:
    version: 9.0.0
---
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: wide}
spec:
    chart: wide
    repo: https://charts.example.com
    version: ">=3.0.0 <4.0.0"
    set:
        version: 9.0.0
---
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: no-version}
spec:
  chart: no-version
  repo: https://charts.example.com
  set:
    version: 9.0.0
---
apiVersion: example.com/v1
kind: Other
metadata: {name: other}
spec:
  chart: other
  repo: https://charts.example.com
  version: 9.0.0
---
apiVersion: helm.cattle.io/v1
kind: HelmChartConfig
metadata: {name: config}
spec:
  chart: config
  repo: https://charts.example.com
  version: 9.0.0
---
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: variable}
spec:
  chart: variable
  repo: https://charts.example.com
  version: $(vars.version)
---
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: static}
spec:
  chart: static
  repo: https://%{KUBERNETES_API}%/static/charts
  version: 9.0.0
---
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: digest}
spec:
  chart: oci://registry.example.com/charts/digest:9.0.0@sha256:0123
---
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: tagged}
spec:
  chart: oci://registry.example.com:5000/charts/tagged:5.0.0
---
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: oci}
spec:
  version: v4.0.0
  chart: oci://registry.example.com/charts/oci
