# Managed by create-talos-stack: its update command rewrites this file.
#
# The child pipeline of a plan job, which gives it STACK and TALOS_PLAN. The plan is empty when nothing changes.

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

deploy:
  extends: .talos
  timeout: 6h
  interruptible: false
  environment:
    name: $STACK
  resource_group: talos-$STACK
  rules:
    - if: $TALOS_PLAN != ""
      when: manual
      allow_failure: false
  script:
    - bash sdks/talos-stack-ci/job.sh backup-first "$STACK"
    - bash sdks/talos-stack-ci/job.sh up "$STACK"
  # With the snapshots that the update takes before an upgrade or a removal.
  artifacts:
    when: always
    access: developer
    expire_in: 30 days
    paths: ["backups/**/*.age"]

# For a cluster that is too broken to give one.
deploy without a snapshot:
  extends: deploy
  rules:
    - if: $TALOS_PLAN != ""
      when: manual
      allow_failure: true
  script:
    - bash sdks/talos-stack-ci/job.sh backup-state "$STACK"
    - bash sdks/talos-stack-ci/job.sh up "$STACK"

# A pipeline must have a job.
no changes:
  extends: .talos
  variables:
    GIT_STRATEGY: none
  rules:
    - if: $TALOS_PLAN == ""
  before_script: []
  script:
    - echo "$STACK is up to date."
