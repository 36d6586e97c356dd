# Managed by create-talos-stack: its update command rewrites this file.
name: Talos drift

on:
  schedule:
    - cron: "23 5 * * *"
  workflow_dispatch:

permissions: {}

jobs:
  drift:
    if: github.ref == 'refs/heads/main'
    name: drift ${{ matrix.stack }}
    runs-on: [self-hosted, lan]
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        stack: [prod, staging]
    environment: ${{ matrix.stack }}-secrets
    permissions:
      contents: read
    env:
      STACK: ${{ matrix.stack }}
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
      - name: Look for drift
        run: bash sdks/talos-stack-ci/job.sh drift "$STACK"
        env:
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          PULUMI_CONFIG_PASSPHRASE_PROD: ${{ secrets.PULUMI_CONFIG_PASSPHRASE_PROD }}
          PULUMI_CONFIG_PASSPHRASE_STAGING: ${{ secrets.PULUMI_CONFIG_PASSPHRASE_STAGING }}
          TALOS_STACK_PASSPHRASE: ${{ secrets.TALOS_STACK_PASSPHRASE }}
          TALOS_BUNDLE_URL: ${{ secrets.TALOS_BUNDLE_URL }}
          TALOS_RCLONE_CONFIG: ${{ secrets.TALOS_RCLONE_CONFIG }}

  # A schedule runs on the default branch, and only main gets the secrets.
  start:
    if: github.event_name == 'schedule' && github.ref != 'refs/heads/main'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      actions: write
    steps:
      - run: gh workflow run talos-drift.yml --ref main --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
