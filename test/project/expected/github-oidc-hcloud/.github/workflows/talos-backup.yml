# Managed by create-talos-stack: its update command rewrites this file.
name: Talos backup

on:
  schedule:
    - cron: "41 2 * * *"
  workflow_dispatch:

permissions: {}

jobs:
  backup:
    if: github.ref == 'refs/heads/main'
    name: backup ${{ matrix.stack }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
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
        run: bash sdks/talos-stack-ci/job.sh backup "$STACK"
        env:
          HCLOUD_TOKEN: ${{ secrets.HCLOUD_TOKEN }}
          TALOS_STACK_PASSPHRASE: ${{ secrets.TALOS_STACK_PASSPHRASE }}
          TALOS_BUNDLE_URL: ${{ secrets.TALOS_BUNDLE_URL }}
          TALOS_RCLONE_CONFIG: ${{ secrets.TALOS_RCLONE_CONFIG }}
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        # When no control plane answers, the backup fails but has still saved the state.
        if: ${{ always() }}
        with:
          name: backup-${{ matrix.stack }}-${{ github.run_attempt }}
          path: "backups/**/*.age"
          if-no-files-found: ignore
          retention-days: 30

  # A schedule runs on the default branch, and only main gets the secrets.
  start:
    if: github.event_name == 'schedule' && github.ref != 'refs/heads/main'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      actions: write
    steps:
      - run: gh workflow run talos-backup.yml --ref main --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
