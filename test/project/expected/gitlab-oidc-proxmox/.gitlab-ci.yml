# Managed by create-talos-stack: its update command rewrites this file.
#
# The drift and backup jobs need a pipeline schedule. One whose description has "drift only" or "backup only" runs that job.
# Protected and masked variables to set: PROXMOX_VE_ENDPOINT, PROXMOX_VE_API_TOKEN

# For the jobs that hold the cluster's keys.
.talos:
  image:
    name: $PULUMI_IMAGE
    entrypoint: [""]
  variables:
    PULUMI_IMAGE: pulumi/pulumi-nodejs:3.277.0
  tags: [lan]
  id_tokens:
    PULUMI_OIDC_TOKEN:
      aud: urn:pulumi:org:acme
  dependencies: []
  before_script:
    - bash sdks/talos-stack-ci/setup.sh

# It runs code that nobody has reviewed, so it gets no ID token, no protected variable and none of your runners' tags.
talos-check:
  stage: test
  inherit:
    default: false
  image:
    name: $PULUMI_IMAGE
    entrypoint: [""]
  variables:
    PULUMI_IMAGE: pulumi/pulumi-nodejs:3.277.0
    GIT_DEPTH: "0"
  interruptible: true
  parallel:
    matrix:
      - STACK: [prod]
  dependencies: []
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - bash sdks/talos-stack-ci/setup.sh check
    # The first is set where the commit is the result of the merge.
    - bash sdks/talos-stack-ci/job.sh check "$STACK" "${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
  artifacts:
    when: always
    expose_as: Talos plan
    paths: ["talos-summary.md"]

# A plan job writes the child pipeline that deploys its plan, since only so can nobody be asked when nothing changes.
talos-plan:
  extends: .talos
  stage: deploy
  resource_group: talos-prod
  variables:
    STACK: prod
  rules:
    - if: $CI_COMMIT_BRANCH == "main" && $CI_PIPELINE_SOURCE != "schedule"
  script:
    - bash sdks/talos-stack-ci/job.sh plan "$STACK"
  artifacts:
    when: always
    access: developer
    paths: ["talos-summary.md", "talos-deploy.yml"]

talos-deploy:
  stage: deploy
  needs: [talos-plan]
  rules:
    - if: $CI_COMMIT_BRANCH == "main" && $CI_PIPELINE_SOURCE != "schedule"
  # They would be pipeline variables, which a project may forbid.
  inherit:
    variables: false
  trigger:
    strategy: depend
    include:
      - artifact: "talos-deploy.yml"
        job: talos-plan

talos-drift:
  extends: .talos
  stage: test
  parallel:
    matrix:
      - STACK: [prod]
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $CI_PIPELINE_SCHEDULE_DESCRIPTION !~ /backup only/i
  script:
    - bash sdks/talos-stack-ci/job.sh drift "$STACK"

talos-backup:
  extends: .talos
  stage: test
  parallel:
    matrix:
      - STACK: [prod]
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $CI_PIPELINE_SCHEDULE_DESCRIPTION !~ /drift only/i
  script:
    - bash sdks/talos-stack-ci/job.sh backup "$STACK"
  # When no control plane answers, the backup fails but has still saved the state.
  artifacts:
    when: always
    access: developer
    expire_in: 30 days
    paths: ["backups/**/*.age"]
