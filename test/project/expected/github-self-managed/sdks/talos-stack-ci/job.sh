#!/usr/bin/env bash
# Managed by create-talos-stack: its update command rewrites this file.
#
# Usage, after setup.sh:
#   job.sh check STACK REF    needs no secret and no node
#   job.sh preview|plan|backup|backup-first|backup-state|up|drift STACK
set -euo pipefail
cd "$(dirname "$0")/../.."
tools=$PWD/.talos-stack/.tools
export PATH="$tools/bin:$tools/pulumi:$tools/helm:$PATH" PULUMI_SKIP_UPDATE_CHECK=true NO_COLOR=1
export PULUMI_BACKEND_URL='s3://state/lab?region=eu-west-1'
[[ -n ${TALOS_STACK_PASSPHRASE:-} ]] || unset TALOS_STACK_PASSPHRASE
summary=${GITHUB_STEP_SUMMARY:-talos-summary.md}

fail() {
  echo "error: $*" >&2
  exit 2
}

case ${2:-} in
  prod) stack=prod passphrase=${PULUMI_CONFIG_PASSPHRASE_PROD:-} ;;
  staging) stack=staging passphrase=${PULUMI_CONFIG_PASSPHRASE_STAGING:-} ;;
  *) fail "Name one of the stacks in talos-stack.json." ;;
esac

run_cli() {
  node "$(node -p 'require.resolve("talos-stack/cli/main")')" "$@"
}

talos_stack() {
  run_cli "$@" --stack "$stack"
}

# Without --diff and outputs, Pulumi names what changes and shows no value.
run_pulumi() {
  pulumi "$@" --stack "$stack" --non-interactive --suppress-outputs --suppress-progress --color never
}

add_section() {
  printf '### %s: %s\n\n    %s\n\n' "$stack" "$1" "${2//$'\n'/$'\n'    }" >>"$summary"
}

# Runs a command, and adds what it prints to the summary as a code block.
summarize() {
  local output plan status=0
  output=$("${@:2}" 2>&1) || status=$?
  printf '%s\n' "$output"
  # A reviewer reads the plan first, so it is lifted out of Pulumi's diagnostics.
  plan=$(awk '/^    Plan for / { keep = 1 } !/^    (Plan for |  )/ { keep = 0 } keep { print substr($0, 5) }' <<<"$output")
  [[ -z $plan ]] || add_section plan "$plan"
  add_section "$1" "${output:-passed}"
  return $status
}

check() {
  local status=0 compiler
  [[ -n $1 ]] || fail "Name the git ref to compare with."
  summarize plan talos_stack plan --against "$1" || status=$?
  summarize check run_cli check --code-only || status=$?
  if [[ -f tsconfig.json ]] && compiler=$(node -p 'require.resolve("typescript/bin/tsc")' 2>/dev/null); then
    summarize types node "$compiler" --noEmit --skipLibCheck || status=$?
  fi
  return $status
}

if [[ $1 == check ]]; then
  check "${3:-}"
  exit
fi

# What signs in lasts for this job only, also on a runner that is used again.
private=$(mktemp -d "${RUNNER_TEMP:-${TMPDIR:-/tmp}}/talos-job.XXXXXX")
trap 'rm -rf "$private"' EXIT
[[ -z ${PULUMI_ACCESS_TOKEN:-} ]] || export PULUMI_CREDENTIALS_PATH=$private
[[ -z $passphrase ]] || export PULUMI_CONFIG_PASSPHRASE=$passphrase
if [[ -n ${TALOS_RCLONE_CONFIG:-} ]]; then
  export RCLONE_CONFIG=$private/rclone.conf
  printf '%s\n' "$TALOS_RCLONE_CONFIG" >"$RCLONE_CONFIG"
fi
unset TALOS_RCLONE_CONFIG

# Sets $deployed. Before the first up there is nothing to back up or to compare.
read_state() {
  deployed=$(pulumi stack export --stack "$stack" --non-interactive |
    node -p 'JSON.parse(fs.readFileSync(0)).deployment?.resources?.some((entry) => entry.custom) ?? false')
}

# Prints an expression over a stack's spec, as the runtime reads it. Its problems are left to the job to report.
spec_value() {
  node -p "const spec = require('talos-stack/spec/load').readSpec({ stack: process.argv[1] }).data; $2" "$1"
}

# Git does not hold an air-gap bundle, and every run of the program reads it.
fetch_bundle() {
  local bundle url=${TALOS_BUNDLE_URL:-}
  bundle=$(spec_value "${stack##*/}" 'spec?.airgap?.bundle ?? ""')
  [[ -n $bundle && ! -e $bundle ]] || return 0
  [[ -n $url ]] || fail "The spec of $stack needs the air-gap bundle $bundle. Set the CI secret TALOS_BUNDLE_URL to its URL."
  [[ $url != */ ]] || url+=${bundle##*/}
  # On stdin, since the URL may hold a token.
  if ! curl --fail --silent --show-error --location --globoff --retry 3 --create-dirs --output "$bundle.part" --config - <<<"url = \"$url\"" ||
    ! mv "$bundle.part" "$bundle" || ! talos_stack bundle verify; then
    rm -f "$bundle.part" "$bundle"
    fail "TALOS_BUNDLE_URL did not give a good bundle for $stack. Check the URL, or upload the bundle again."
  fi
}

preview() {
  summarize validate talos_stack validate
  summarize check talos_stack check
  summarize preview run_pulumi preview
  read_state
  # Exit code 3 says that the nodes differ from the spec, which is what a pull request is for.
  [[ $deployed == false ]] || summarize "config diff" talos_stack diff --paths-only || [[ $? == 3 ]]
}

# An older run that is started again would take the cluster back, and remove the nodes that were added since.
refuse_overtaken() {
  local commit login=()
  commit=$(git rev-parse HEAD) || fail "A deploy needs git, and a checkout made with it."
  if [[ ${TALOS_DEPLOY_COMMIT:-} != "$commit" ]]; then
    # shellcheck disable=SC2016 # git expands it, so that the token is in no argument.
    [[ -z ${TALOS_GIT_TOKEN:-} ]] ||
      login=(-c credential.helper= -c 'credential.helper=!printf "username=x-access-token\npassword=%s\n" "$TALOS_GIT_TOKEN" #')
    GIT_TERMINAL_PROMPT=0 git ${login[@]+"${login[@]}"} fetch --quiet --no-tags origin refs/heads/main ||
      fail "main could not be fetched, so this commit may be an older one. Run the job again, or set the variable TALOS_DEPLOY_COMMIT to $commit."
    git diff --quiet HEAD FETCH_HEAD -- ':(top,literal)' ||
      fail "A later commit of main has changed this project, so this deploy would undo it. Deploy the newest commit. To go back on purpose, revert the change, or set the variable TALOS_DEPLOY_COMMIT to $commit."
  fi
  unset TALOS_GIT_TOKEN
}

# Its exit code does not tell changes from a failure in every Pulumi that a project may pin.
preview_changes() {
  local output status=0
  output=$(TALOS_STACK_SAVE_PLAN=$private/plan.json run_pulumi preview --expect-no-changes 2>&1) || status=$?
  if [[ $status != 0 && ${output##*$'\n'} == *"no changes were expected"*"changes were proposed" ]]; then
    touch "$private/changes"
    output=${output%$'\n'*} status=0
  fi
  printf '%s\n' "$output"
  return $status
}

plan() {
  local changes=false packed=''
  summarize preview preview_changes
  if [[ -e $private/changes ]]; then
    changes=true
    # A program that declares none of the runtime's resources saves no plan.
    [[ -s $private/plan.json ]] || printf '{"version":1,"stack":"%s","harms":[]}' "$stack" >"$private/plan.json"
    packed=$(gzip <"$private/plan.json" | base64 | tr -d '\n')
    read_state
    # The approver weighs what this finds. It stops nothing, since the update may be the cure.
    [[ $deployed == false ]] || summarize "what the cluster says" talos_stack plan --live || true
  fi
  printf 'changes=%s\nplan=%s\n' "$changes" "$packed" >>"${GITHUB_OUTPUT:-/dev/stdout}"
  [[ $changes == true ]] || echo "$stack is up to date, so there is nothing to approve."
}

backup_first() {
  local status=0
  # Under a reason of its own, so that a day of deploys or retries does not push out the nightly backups.
  backup --reason deploy || status=$?
  # Exit code 3 says that the backup is taken, and only its upload to backup.destination failed.
  [[ $status == 3 ]] || return $status
  echo "warning: $stack goes on, though its backup was not uploaded." >&2
}

up() {
  [[ -n ${TALOS_PLAN:-} ]] || fail "This job was given no plan in TALOS_PLAN. Run the whole deploy again, from its plan job."
  base64 --decode <<<"$TALOS_PLAN" | gzip --decompress >"$private/plan.json"
  unset TALOS_PLAN
  TALOS_STACK_PLAN=$private/plan.json run_pulumi up --yes
}

backup() {
  # set -e is off where a caller looks at the result.
  read_state || return 1
  if [[ $deployed == false ]]; then
    echo "$stack has nothing to back up yet."
    return
  fi
  # What leaves the runner must be encrypted whole.
  talos_stack backup --require-recipients "$@"
}

drift() {
  local status=0
  read_state
  [[ $deployed == false ]] || summarize "config diff" talos_stack diff --paths-only || status=$?
  summarize "changes that are not applied" run_pulumi preview --refresh --expect-no-changes || status=$((status ? status : 1))
  return $status
}

[[ $1 != plan && $1 != up ]] || refuse_overtaken
[[ $1 == backup* ]] || fetch_bundle
case $1 in
  preview) preview ;;
  plan) plan ;;
  backup) backup ;;
  backup-first) backup_first ;;
  backup-state) backup --reason deploy --state-only || echo "warning: $stack goes on without a backup of its state." >&2 ;;
  up) up ;;
  drift) drift ;;
  *) fail "$1 is not a job. Use check, preview, plan, backup, backup-first, backup-state, up or drift." ;;
esac
