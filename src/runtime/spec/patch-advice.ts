import type { Problem } from "../support/errors";
import { minorOf } from "../support/versions";
import { CLUSTER_KEYS } from "../talos/cluster-keys";
import { KUBERNETES_IMAGES } from "../talos/machine-config";
import type { MachineConfig } from "../talos/machine-config";
import type { Role } from "../talos/node";
import { isAt } from "../talos/setting-places";
import type { ConfigPath } from "../talos/setting-places";
import type { SettingName } from "../talos/setting-table";
import { NEWEST_CONTRACT } from "../talos/support-matrix";
import { valuesOfPatch } from "./patch-values";

/** The next contract moved most of `machine` and `cluster` into documents of their own. */
export const LAST_CONTRACT_WITH_SECTIONS = "v1.13";

const EXTRA_MOUNTS =
  "KubeletConfig has no extraMounts: for those, delete that document with $patch: delete, and set machine.kubelet.image.";

/** How the comment starts that `upgrade-contract` puts above a field that it leaves. */
export const NOT_CONVERTED = " Not converted:";

const convertAdvice = (contract: string) =>
  `Run talos-stack upgrade-contract ${contract} FILE for each such patch file, which rewrites it.`;

/** One problem for all the errors that the older contract does not have. */
export function olderContractProblem(cured: readonly Problem[], contract: string): Problem {
  const places = cured.map(
    ({ file, line, message }) => `\n${file ?? "the spec"}:${line ?? 1}: ${message.split("\n")[0]!}`,
  );
  return {
    file: cured[0]!.file,
    line: cured[0]!.line,
    message: `These patches are written for an older contract. ${contract} keeps each setting in a document of its own:${places.join("")}`,
    fix:
      `${convertAdvice(contract)} For a cluster that is not made yet, you can instead set ` +
      `contract: ${LAST_CONTRACT_WITH_SECTIONS} in the spec, which newer Talos versions read too.` +
      (cured.some(({ message }) => /kubelet/i.test(message)) ? ` ${EXTRA_MOUNTS}` : ""),
  };
}

const ADVICE: readonly [RegExp, (contract: string) => string][] = [
  [/JSON6902/, (contract) => `Write it as a strategic merge patch: contract ${contract} has several documents.`],
  [/hostname/i, () => "Remove it. The hostname is the node's name, or its hostname key, in the spec."],
  [/installer image/, () => "Set installerImage or image in the spec instead, so that upgrades use it too."],
  [/Kubernetes version in/, () => "Set kubernetesVersion in the spec, and give the image that tag."],
  [/machine's type/, () => "Set the node's role in the spec instead."],
  [
    /"(Secret|ConfigMap|Namespace|Deployment|DaemonSet|Service|Pod|Kustomization|HelmRelease)".*not registered/,
    () => "This is a Kubernetes manifest, not a Talos patch. Make it the contents of one of cluster.inlineManifests.",
  ],
  [/not registered/, () => "Check the kind's spelling. A kind from a newer Talos needs a newer talosctl."],
  [/unknown keys/, () => "Check the key's spelling and indentation against Talos's configuration reference."],
  [/lookup failed/, () => "Remove this $patch: delete, as there is nothing there to delete."],
  [/duplicate document/, () => "Give each document one patch file, and do not delete a document that is not there."],
  [
    /kubelet.*already set|already set.*kubelet/i,
    () =>
      `KubeletConfig and machine.kubelet exclude each other. ${convertAdvice(`v1.${NEWEST_CONTRACT}`)} ${EXTRA_MOUNTS}`,
  ],
  [
    /already (set|configured)|can't be used with|incompatible with/,
    (contract) =>
      minorOf(contract) > minorOf(LAST_CONTRACT_WITH_SECTIONS)
        ? `Contract ${contract} keeps this in a document of its own. ${convertAdvice(contract)}`
        : "A field and a document both say this. Keep one of them, or use the spec's key for it.",
  ],
];

export function adviceFor(error: string, contract: string, role: Role, patch: string): string {
  const advice = ADVICE.find(([pattern]) => pattern.test(error))?.[1](contract);
  const byHand = `Rewrite or remove the fields that are marked "${NOT_CONVERTED.trim()}" by hand.`;
  if (advice) return patch.includes(`#${NOT_CONVERTED}`) ? advice.replace(convertAdvice(contract), byHand) : advice;
  if (role === "worker" && /control ?plane|worker/i.test(error)) return "Move it to patches/controlplane/.";
  return `Compare it with Talos's configuration reference for ${contract}.`;
}

const OWNERS: readonly [settings: readonly SettingName[], advice: string][] = [
  [
    CLUSTER_KEYS.flatMap(({ settings }) => settings),
    "The stack's secrets decide it. To use secrets of your own, run talos-stack secrets import.",
  ],
  [["installerImage"], "Set talosVersion, and image or installerImage, in the spec."],
  [Object.values(KUBERNETES_IMAGES), "Set kubernetesVersion in the spec."],
  [["machineType"], "Set the node's role in the spec."],
  [["clusterName"], "Set name in the spec."],
  [["endpoint"], "Set endpoint in the spec."],
  [["hostname"], "The hostname is the node's name, or its hostname key, in the spec."],
  [["installDiskPath"], "Set installDisk in the spec."],
];

/** For a placeholder at a setting that a patch may not fill in, whatever its value. */
export function ownerAdviceFor(path: ConfigPath): string | undefined {
  // A patch may well add an accepted CA, or an encryption key beside the stack's.
  if (isAt(path, "kubernetesAcceptedCas", "secretsEncryption", "aescbcKey")) return undefined;
  const advice = OWNERS.find(([settings]) => isAt(path, ...settings))?.[1];
  return advice && `Take it out of the patch. ${advice}`;
}

/** For a patch that cannot be applied to a worker, if it deletes something that only a control plane has. */
export function controlPlaneDeleteIn(patch: string, worker: MachineConfig, controlPlane: MachineConfig) {
  const found = valuesOfPatch(patch)
    .filter(({ path }) => path.at(-1) === "$patch")
    .map(({ path, line }) => ({ path: path.slice(0, -1), line }))
    .find(({ path }) => worker.at(path) === undefined && controlPlane.at(path) !== undefined);
  return (
    found && {
      line: found.line,
      message: `This deletes ${found.path.join(".")}, which only control planes have, and the patch goes to workers too.`,
      fix: "Move it to patches/controlplane/.",
    }
  );
}

/** Talos seldom names a line, so this takes the most specific key of the patch that the error mentions. */
export function lineOfError(patch: string, error: string): number {
  // "(line 1)" is only where the document starts.
  const stated = /\bline (\d+):/.exec(error)?.[1];
  if (stated) return Number(stated);
  const words = new Set(error.toLowerCase().split(/[^\w$-]+/));
  const scores = patch.split("\n").map((line) => {
    const [, indent = "", key = "", value = ""] = /^([\s-]*)"?([\w$-]+)"?:\s*(\w*)/.exec(line) ?? [];
    if (key === "kind") return words.has(value.toLowerCase()) ? 1 : 0;
    return key !== "" && words.has(key.toLowerCase()) ? indent.length + 2 : 0;
  });
  return scores.indexOf(scores.reduce((a, b) => Math.max(a, b))) + 1;
}
