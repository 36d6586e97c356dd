// Whole files that belong to other tools, and that people keep beside their patches.
import { mapOf } from "../support/json";
import { dataOf, parsePatch } from "./patch-values";

type Fields = Record<string, unknown>;

const MOVE_OUT = "Move it out of patches/.";

const FOREIGN: readonly [what: string, fits: (data: Fields) => unknown, fix: string][] = [
  [
    "an Omni cluster template",
    ({ apiVersion, kind }) => !apiVersion && /^(Cluster|ControlPlane|Workers|Machine)$/.test(String(kind)),
    "Say the same with the spec's keys, and save each of its inline patches as a file of its own.",
  ],
  [
    "an Omni resource",
    ({ metadata }) => String(mapOf(metadata).type).endsWith(".omni.sidero.dev"),
    "For a ConfigPatch, keep only the text under spec.data. Move any other out of patches/.",
  ],
  [
    "the config of talhelper or topf",
    ({ kind, clusterName, nodes }) => !kind && clusterName && nodes,
    `${MOVE_OUT} Say the same with the spec's keys, or have create-talos-stack adopt read the running cluster.`,
  ],
  [
    "a secrets bundle",
    ({ certs, trustdinfo }) => certs && trustdinfo,
    `${MOVE_OUT} To use these secrets, run talos-stack secrets import with the file, and keep it out of git.`,
  ],
  ["a talosconfig or a kubeconfig", ({ contexts }) => contexts, `${MOVE_OUT} It holds a key, so keep it out of git.`],
  [
    "an Image Factory schematic",
    ({ customization }) => customization,
    "List its extensions and kernel arguments under image in the spec, and delete the file.",
  ],
  [
    "a kustomization",
    ({ apiVersion }) => String(apiVersion).startsWith("kustomize.config.k8s.io/"),
    `${MOVE_OUT} The patches in a folder apply in the order of their names.`,
  ],
];

/** For a patch that talosctl has refused. */
export function foreignFileIn(patch: string): { line: number; message: string; fix: string } | undefined {
  const { documents, lineAt } = parsePatch(patch);
  for (const document of documents) {
    const data = mapOf(dataOf(document));
    const [what, , fix] = FOREIGN.find(([, fits]) => fits(data)) ?? [];
    if (fix)
      return { line: lineAt(document.contents?.range[0] ?? 0), message: `This is ${what}, not a Talos patch.`, fix };
  }
  return undefined;
}
