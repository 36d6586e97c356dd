// What talosctl calls valid, and Talos refuses once the config is on the node.
import { posix } from "node:path";
import { parseAllDocuments } from "yaml";
import { recordsOf } from "../../support/json";
import { minorOf } from "../../support/versions";
import { inlineManifestsOf } from "../../talos/bootstrap-manifests";
import { KINDS_SINCE } from "../../talos/document-kinds";
import { kindOf, placesOf, placesOfKey } from "../../talos/setting-places";
import { oncePerText } from "../patch-values";
import type { ConfigFinding, Rendering } from "./finding";

export function* bootFindings(rendering: Rendering): Iterable<ConfigFinding> {
  yield* fileFindings(rendering);
  yield* unknownKinds(rendering);
  yield* brokenManifests(rendering);
  if ((rendering.config.textOf("hostname") ?? "").split(".")[0]!.length > 63) {
    const message = "Talos refuses a hostname whose first label has more than 63 characters.";
    yield { paths: placesOf("hostname"), message, fix: "Shorten it.", phrase: "accept long hostname" };
  }
}

/** By the rules of WriteUserFiles, a task of the boot sequence. */
function* fileFindings({ config }: Rendering): Iterable<ConfigFinding> {
  for (const { op, path: given, permissions } of recordsOf(config.list("files"))) {
    const path = String(given);
    const at = { paths: placesOfKey("files", "path"), value: path };
    const phrase = `accept file ${path}`;
    const mayBeCreated =
      /^\/*var(\/|$)/.test(path) ||
      posix.dirname(path) === "/etc/kubernetes/manifests" ||
      path === "/etc/cri/conf.d/20-customization.part";
    if (op !== "create" && op !== "overwrite" && op !== "append") {
      const message = `Talos fails its boot on the file ${path}, whose op is not create, overwrite or append.`;
      yield { ...at, message, fix: "Give it one of these, such as op: create.", phrase };
    } else if (op === "create" && !mayBeCreated) {
      const message = `Talos fails its boot on the file ${path}, since it creates files only below /var.`;
      yield {
        ...at,
        message,
        fix: "Give it a path below /var, or op: overwrite if Talos has a file there already.",
        phrase,
      };
    }
    if (typeof permissions === "number" && permissions > 0o777 && /^[0-7]{3}$/.test(String(permissions))) {
      const message = `The permissions of ${path} are ${permissions} in decimal, which is mode 0o${permissions.toString(8)}.`;
      yield { ...at, message, fix: `Write 0o${permissions}.` };
    }
  }
}

/** talosctl knows the kinds of its own release, which may be newer than the nodes'. */
function* unknownKinds({ members, config }: Rendering): Iterable<ConfigFinding> {
  for (const key of Object.keys(config.tree)) {
    const kind = kindOf(key);
    const since = KINDS_SINCE.get(kind) ?? 0;
    const nodes = members.filter(({ talosVersion }) => minorOf(talosVersion) < since);
    if (nodes.length === 0) continue;
    const { talosVersion } = nodes[0]!;
    yield {
      paths: [[key]],
      nodes,
      message: `Talos ${talosVersion} refuses a config with a ${kind}, which came with v1.${since}.`,
      fix: `Write the setting as Talos ${talosVersion} has it, or raise talosVersion first.`,
      phrase: `accept ${kind}`,
    };
  }
}

/** A larger one was written by a program, and parsing it would slow every change. */
const LONGEST_CHECKED_MANIFEST = 256 * 1024;

const brokenLineOf = oncePerText((manifest) =>
  manifest.length > LONGEST_CHECKED_MANIFEST
    ? undefined
    : parseAllDocuments(manifest, { logLevel: "silent", uniqueKeys: false }).flatMap(({ errors }) => errors)[0]
        ?.linePos?.[0].line,
);

/** Only a warning, since Go's parser takes some texts that this one does not. */
function* brokenManifests({ config }: Rendering): Iterable<ConfigFinding> {
  for (const { name, text, path } of config.role === "controlplane" ? inlineManifestsOf(config) : []) {
    const line = brokenLineOf(text);
    if (line === undefined) continue;
    const message = `Line ${line} of the manifest ${name} is not valid YAML, and Talos cannot apply a manifest that it cannot read.`;
    yield { paths: [path], value: text, message, fix: "Check its indentation and quotes." };
  }
}
