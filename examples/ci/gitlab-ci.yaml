# Checks a repository that Keelson follows. Save it as .gitlab-ci.yml, and set the CI/CD variables
# BINARY_URL and BINARY_SHA256 to your copy of keelson-linux-amd64. For a comment on each merge
# request, also set COMMENT_TOKEN to a project access token with the role Reporter and the scope api.
.keelson:
  image: buildpack-deps:stable-curl
  timeout: 20m
  before_script:
    - bin=$(mktemp -d)
    - curl --fail --silent --show-error --location --output "$bin/keelson" "$BINARY_URL"
    - echo "$BINARY_SHA256  $bin/keelson" | sha256sum --check
    - chmod +x "$bin/keelson"
    - export PATH="$bin:$PATH"

validate:
  extends: .keelson
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - keelson validate . --all-clusters --no-decrypt --fetch

diff:
  extends: .keelson
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    # The commit that the branch started from must be in the clone.
    GIT_DEPTH: "0"
  script:
    - status=0
    - keelson fleet diff --git-url . "$CI_MERGE_REQUEST_DIFF_BASE_SHA" HEAD --no-decrypt -o markdown >diff.md || status=$?
    - cat diff.md
    - |
      if [ -n "${COMMENT_TOKEN:-}" ] && [ -s diff.md ]; then
        curl --fail --silent --show-error --output /dev/null --header "PRIVATE-TOKEN: $COMMENT_TOKEN" --data-urlencode body@diff.md \
          "$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"
      fi
    # Status 1 only says that something changes.
    - test "$status" -le 1

outdated:
  extends: .keelson
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - keelson outdated . --no-decrypt
  # Newer charts are a warning, and a repository that can't be asked is a failure.
  allow_failure:
    exit_codes: 1
