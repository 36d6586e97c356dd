# Managed by create-talos-stack: its update command rewrites this file.
name: Talos deploy

on:
  push:
    branches: ["main"]
  workflow_dispatch:
    inputs:
      skip-backup:
        description: Back up only the state, for a cluster that is too broken to give a snapshot
        type: boolean
        default: false

permissions: {}

jobs:
  plan:
    if: github.ref == 'refs/heads/main'
    name: plan ${{ matrix.stack }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        stack: [prod]
    environment: ${{ matrix.stack }}-secrets
    permissions:
      contents: read
      id-token: write
    env:
      STACK: ${{ matrix.stack }}
    concurrency:
      group: talos-deploy-${{ matrix.stack }}
      cancel-in-progress: false
    # The plan is an output and no artifact, so that it needs no quota.
    outputs:
      changes: ${{ steps.plan.outputs.changes }}
      plan: ${{ steps.plan.outputs.plan }}
    steps:
      - uses: actions/checkout@fbc6f3992d24b796d5a048ff273f7fcc4a7b6c09 # v5.1.0
        with:
          persist-credentials: false
      - uses: actions/setup-node@a0853c24544627f65ddf259abe73b1d18a591444 # v5.0.0
        with:
          node-version: 24
          package-manager-cache: false
      - name: Install the tools and the dependencies
        run: bash sdks/talos-stack-ci/setup.sh
        env:
          TALOSCTL_MIRROR: ${{ vars.TALOSCTL_MIRROR }}
          PULUMI_MIRROR: ${{ vars.PULUMI_MIRROR }}
          HELM_MIRROR: ${{ vars.HELM_MIRROR }}
          TALOS_RCLONE_MIRROR: ${{ vars.TALOS_RCLONE_MIRROR }}
      - uses: pulumi/auth-actions@141415910c3beb54e03b48e9057c204c97b956f2 # v2.1.0
        with:
          organization: acme
          requested-token-type: urn:pulumi:token-type:access_token:${{ vars.PULUMI_TOKEN_TYPE || 'organization' }}
          scope: ${{ vars.PULUMI_TOKEN_SCOPE }}
          token-expiration: 21600
      - name: Plan
        id: plan
        run: bash sdks/talos-stack-ci/job.sh plan "$STACK"
        env:
          HCLOUD_TOKEN: ${{ secrets.HCLOUD_TOKEN }}
          TALOS_STACK_PASSPHRASE: ${{ secrets.TALOS_STACK_PASSPHRASE }}
          TALOS_BUNDLE_URL: ${{ secrets.TALOS_BUNDLE_URL }}
          TALOS_RCLONE_CONFIG: ${{ secrets.TALOS_RCLONE_CONFIG }}
          TALOS_GIT_TOKEN: ${{ github.token }}
          TALOS_DEPLOY_COMMIT: ${{ vars.TALOS_DEPLOY_COMMIT }}

  approve:
    name: approve prod
    needs: plan
    if: >-
      !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.changes == 'true' &&
      (github.event_name == 'workflow_dispatch' || vars.TALOS_APPROVAL != 'manual')
    runs-on: ubuntu-latest
    timeout-minutes: 5
    environment: prod
    steps:
      # GitHub makes a missing environment by itself, with no reviewers, and would deploy unasked.
      - name: Require an approval, or a start by hand
        run: |
          if [ "$GITHUB_EVENT_NAME" != workflow_dispatch ] && [ "$APPROVAL" != configured ]; then
            echo "::error::Give the environment prod required reviewers, then set its variable TALOS_APPROVAL to configured. Or set the repository's variable TALOS_APPROVAL to manual, and run this workflow by hand."
            exit 1
          fi
        env:
          APPROVAL: ${{ vars.TALOS_APPROVAL }}

  deploy:
    needs: [plan, approve]
    if: >-
      !cancelled() && needs.approve.result == 'success'
    name: deploy ${{ matrix.stack }}
    runs-on: ubuntu-latest
    timeout-minutes: 360
    strategy:
      fail-fast: false
      matrix:
        stack: [prod]
    environment: ${{ matrix.stack }}-secrets
    permissions:
      contents: read
      id-token: write
    env:
      STACK: ${{ matrix.stack }}
    concurrency:
      group: talos-deploy-${{ matrix.stack }}
      cancel-in-progress: false
    steps:
      - uses: actions/checkout@fbc6f3992d24b796d5a048ff273f7fcc4a7b6c09 # v5.1.0
        with:
          persist-credentials: false
      - uses: actions/setup-node@a0853c24544627f65ddf259abe73b1d18a591444 # v5.0.0
        with:
          node-version: 24
          package-manager-cache: false
      - name: Install the tools and the dependencies
        run: bash sdks/talos-stack-ci/setup.sh
        env:
          TALOSCTL_MIRROR: ${{ vars.TALOSCTL_MIRROR }}
          PULUMI_MIRROR: ${{ vars.PULUMI_MIRROR }}
          HELM_MIRROR: ${{ vars.HELM_MIRROR }}
          TALOS_RCLONE_MIRROR: ${{ vars.TALOS_RCLONE_MIRROR }}
      - uses: pulumi/auth-actions@141415910c3beb54e03b48e9057c204c97b956f2 # v2.1.0
        with:
          organization: acme
          requested-token-type: urn:pulumi:token-type:access_token:${{ vars.PULUMI_TOKEN_TYPE || 'organization' }}
          scope: ${{ vars.PULUMI_TOKEN_SCOPE }}
          token-expiration: 21600
      - name: Back up
        if: ${{ !inputs.skip-backup }}
        run: bash sdks/talos-stack-ci/job.sh backup-first "$STACK"
        env:
          HCLOUD_TOKEN: ${{ secrets.HCLOUD_TOKEN }}
          TALOS_STACK_PASSPHRASE: ${{ secrets.TALOS_STACK_PASSPHRASE }}
          TALOS_BUNDLE_URL: ${{ secrets.TALOS_BUNDLE_URL }}
          TALOS_RCLONE_CONFIG: ${{ secrets.TALOS_RCLONE_CONFIG }}
      - name: Back up the state
        if: inputs.skip-backup
        run: bash sdks/talos-stack-ci/job.sh backup-state "$STACK"
        env:
          HCLOUD_TOKEN: ${{ secrets.HCLOUD_TOKEN }}
          TALOS_STACK_PASSPHRASE: ${{ secrets.TALOS_STACK_PASSPHRASE }}
          TALOS_BUNDLE_URL: ${{ secrets.TALOS_BUNDLE_URL }}
          TALOS_RCLONE_CONFIG: ${{ secrets.TALOS_RCLONE_CONFIG }}
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        # When no control plane answers, the backup fails but has still saved the state.
        if: ${{ always() }}
        # A full quota must not hold up the deploy that cures an outage.
        continue-on-error: true
        with:
          name: backup-${{ matrix.stack }}-${{ github.run_attempt }}
          path: "backups/**/*.age"
          if-no-files-found: ignore
          retention-days: 30
      - name: Update
        run: bash sdks/talos-stack-ci/job.sh up "$STACK"
        env:
          HCLOUD_TOKEN: ${{ secrets.HCLOUD_TOKEN }}
          TALOS_STACK_PASSPHRASE: ${{ secrets.TALOS_STACK_PASSPHRASE }}
          TALOS_BUNDLE_URL: ${{ secrets.TALOS_BUNDLE_URL }}
          TALOS_RCLONE_CONFIG: ${{ secrets.TALOS_RCLONE_CONFIG }}
          TALOS_GIT_TOKEN: ${{ github.token }}
          TALOS_DEPLOY_COMMIT: ${{ vars.TALOS_DEPLOY_COMMIT }}
          TALOS_PLAN: ${{ needs.plan.outputs.plan }}
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        # Taken before an upgrade or a removal, and needed most when that fails.
        if: ${{ always() }}
        # A full quota must not hold up the deploy that cures an outage.
        continue-on-error: true
        with:
          name: snapshots-${{ matrix.stack }}-${{ github.run_attempt }}
          path: "backups/**/*-before-*.age"
          if-no-files-found: ignore
          retention-days: 30
