#!/usr/bin/env bash
# Managed by create-talos-stack: its update command rewrites this file.
#
# Installs the pinned talosctl and Pulumi, the project's dependencies, and helm and rclone if they are used.
# Needs Node, curl and tar, and unzip for rclone.
# With the argument check, it installs only what that job needs.
# TALOSCTL_MIRROR, PULUMI_MIRROR, HELM_MIRROR and TALOS_RCLONE_MIRROR replace the public sites for runners that cannot reach them.
set -euo pipefail
cd "$(dirname "$0")/../.."
tools=$PWD/.talos-stack/.tools
rm -rf "$tools/bin/talosctl" "$tools/bin/rclone" "$tools/pulumi" "$tools/helm"
mkdir -p "$tools/bin"
export PATH="$tools/bin:$PATH" PULUMI_SKIP_UPDATE_CHECK=true

fail() {
  echo "error: $*" >&2
  exit 1
}

download() {
  curl --fail --silent --show-error --location --retry 3 --max-time 900 "$@"
}

case $(uname -m) in
  x86_64 | amd64) arch=amd64 ;;
  aarch64 | arm64) arch=arm64 ;;
  *) fail "This runner is $(uname -m). Use one that is amd64 or arm64." ;;
esac
platform=$(uname -s | tr '[:upper:]' '[:lower:]')-$arch

# Sets $version and $expected to a tool's pin in talos-stack.json. Takes the tool and its default version.
read_pin() {
  local newest_talos=v1.14.1 pin='require("./talos-stack.json")[process.argv[1]]'
  version=$(node -p "$pin?.version?.trim().replace(/^v?/, 'v') ?? ''" "$1")
  version=${version:-${2:-}}
  [[ $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[A-Za-z0-9.]+)?$ ]] ||
    fail "Set $1.version in talos-stack.json to a release, such as ${2:-$newest_talos}."
  expected=$(node -p "$pin?.sha256?.[process.argv[2]]?.trim().toLowerCase() ?? ''" "$1" "$platform")
}

# Leaves a release's file in $tools/download, if its checksum is right. Takes the tool, the URL, the file and its list.
fetch() {
  local tool=$1 release=$2 file=$3 list=$4 source=talos-stack.json actual
  if [[ -z $expected ]]; then
    source="the release's $list"
    expected=$(download "$release/$list" | awk -v file="$file" '$2 ~ "(^|[*/])" file "$" { print $1 }') ||
      fail "The checksums of $tool $version could not be downloaded. Check the version, or set a mirror."
    [[ -n $expected ]] || fail "$release/$list does not list $file."
    echo "To pin this build, add to $tool.sha256 in talos-stack.json: \"$platform\": \"$expected\""
  fi
  download --output "$tools/download" "$release/$file" || fail "$file could not be downloaded. Check the version, or set a mirror."
  actual=$(node -p 'crypto.createHash("sha256").update(fs.readFileSync(process.argv[1])).digest("hex")' "$tools/download")
  if [[ $actual != "$expected" ]]; then
    rm "$tools/download"
    fail "$file $version has SHA-256 $actual, but $source says $expected. It was not installed."
  fi
  echo "Installed $tool $version for $platform, checked against $source."
}

# The same for an archive, unless the runner has this version and no checksum is pinned. Also takes how to ask it.
fetch_archive() {
  local present
  present=$("$1" "${@:5}" 2>/dev/null) || present=
  if [[ -z $expected && ${present%%+*} == "$version" ]]; then
    echo "Using the runner's own $1 $version."
    return
  fi
  fetch "${@:1:4}"
  mkdir "$tools/$1"
  tar -xzf "$tools/download" -C "$tools/$1" --strip-components 1
  rm "$tools/download"
}

read_pin talosctl
fetch talosctl "${TALOSCTL_MIRROR:-https://github.com/siderolabs/talos/releases/download}/$version" \
  "talosctl-$platform" sha256sum.txt
chmod +x "$tools/download"
mv "$tools/download" "$tools/bin/talosctl"

if [[ ${1:-} != check ]]; then
  read_pin pulumi v3.277.0
  fetch_archive pulumi "${PULUMI_MIRROR:-https://github.com/pulumi/pulumi/releases/download}/$version" \
    "pulumi-$version-${platform/amd64/x64}.tar.gz" "pulumi-${version#v}-checksums.txt" version
  export PATH="$tools/pulumi:$PATH"
fi

npm ci --ignore-scripts
[[ ${1:-} != check ]] || exit 0

# A pin asks for helm where only the program's code has releases.
uses_helm=$(node -p 'String("helm" in require("./talos-stack.json"))')

# Prints an expression over a stack's spec, as the runtime reads it. Its problems are left to the job to report.
spec_value() {
  node -p "const spec = require('talos-stack/spec/load').readSpec({ stack: process.argv[1] }).data; $2" "$1"
}

stacks=(prod staging)
for stack in "${stacks[@]}"; do
  [[ $uses_helm == true ]] || uses_helm=$(spec_value "$stack" 'spec?.releases?.length > 0 ? "true" : "false"')
done
if [[ $uses_helm == true ]]; then
  read_pin helm v4.2.0
  archive=helm-$version-$platform.tar.gz
  fetch_archive helm "${HELM_MIRROR:-https://get.helm.sh}" "$archive" "$archive.sha256sum" version --short
fi

install_rclone() {
  read_pin rclone v1.73.3
  if [[ -z $expected ]] && command -v rclone >/dev/null; then
    echo "Using the runner's own rclone."
    return
  fi
  local folder=rclone-$version-${platform/darwin/osx}
  fetch rclone "${TALOS_RCLONE_MIRROR:-https://downloads.rclone.org}/$version" "$folder.zip" SHA256SUMS
  unzip -q -j "$tools/download" "$folder/rclone" -d "$tools/bin" && rm "$tools/download"
}

if [[ $(node -p 'require("./talos-stack.json").backup?.destination ? "true" : "false"') == true ]]; then
  # The backup job then fails and says why, and a deploy goes on.
  (install_rclone) || echo "warning: rclone is not installed, so no backup is uploaded." >&2
fi
