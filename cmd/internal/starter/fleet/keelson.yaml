# Each cluster runs Keelson with its name as cluster-name.
clusters:
  - name: lab
    labels: {ring: canary}
  - name: production

# A file that no target names goes to every cluster.
targets:
  - paths: sites/$(cluster.name)/

# A commit reaches a wave once the one before it is healthy on that commit.
waves:
  - name: canary
    selector: ring=canary
  - name: rest
    soak: 1h
