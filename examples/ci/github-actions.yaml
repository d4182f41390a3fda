# Checks a repository that Keelson follows. Save it as .github/workflows/keelson.yaml, and set
# the repository variables BINARY_URL and BINARY_SHA256 to your copy of keelson-linux-amd64.
name: keelson

on:
  pull_request:
  schedule:
    - cron: "17 6 * * 1"

permissions:
  contents: read

jobs:
  keelson:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read
      pull-requests: write
    steps:
      # For a pull request, HEAD is its merge and HEAD~1 the branch that it goes into.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false

      - name: Install Keelson
        id: install
        env:
          BINARY_URL: ${{ vars.BINARY_URL }}
          BINARY_SHA256: ${{ vars.BINARY_SHA256 }}
        run: |
          curl --fail --silent --show-error --location --create-dirs --output "$RUNNER_TEMP/bin/keelson" "$BINARY_URL"
          echo "$BINARY_SHA256  $RUNNER_TEMP/bin/keelson" | sha256sum --check
          chmod +x "$RUNNER_TEMP/bin/keelson"
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"

      - name: Validate every cluster
        if: github.event_name == 'pull_request'
        run: keelson validate . --all-clusters --no-decrypt --fetch

      # Status 1 only says that something changes.
      - name: Show what changes
        id: diff
        if: ${{ !cancelled() && github.event_name == 'pull_request' && steps.install.outcome == 'success' }}
        run: |
          status=0
          keelson fleet diff --git-url . HEAD~1 HEAD --no-decrypt -o markdown >"$RUNNER_TEMP/diff.md" || status=$?
          cat "$RUNNER_TEMP/diff.md" >>"$GITHUB_STEP_SUMMARY"
          test "$status" -le 1

      # A fork's token can't comment, so its diff is only in the run's summary.
      - name: Comment
        if: ${{ !cancelled() && steps.diff.outcome != 'skipped' && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          if [ -s "$RUNNER_TEMP/diff.md" ]; then
            gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/diff.md"
          fi

      - name: Look for newer charts
        if: github.event_name == 'schedule'
        run: keelson outdated . --no-decrypt
