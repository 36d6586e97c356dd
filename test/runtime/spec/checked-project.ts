import { beforeAll, expect } from "vitest";
import { checkPatches } from "../../../src/runtime/spec/check-patches";
import { readSpec } from "../../../src/runtime/spec/load";
import { planNodes } from "../../../src/runtime/spec/node-plan";
import { throwawaySecrets } from "../../../src/runtime/tools/talosctl/configs";
import { Talosctl } from "../../../src/runtime/tools/talosctl/talosctl";
import { useTalosctl } from "../../toolchain";
import { scratch } from "../scratch";

export const { minor: known } = useTalosctl();
export let talosctl: Talosctl;
let bundle;
beforeAll(async () => {
  talosctl = await Talosctl.open();
  bundle = await throwawaySecrets(talosctl, "v1.12");
});

export const CP = "cp-1: { role: controlplane, address: 192.0.2.11 }";
export const worker = (number, more = "") => `w-${number}: { role: worker, address: 192.0.2.${20 + number}, ${more} }`;
export const doc = (kind, body) => `apiVersion: v1alpha1\nkind: ${kind}\n${body}\n`;

export interface Project {
  minor?: number;
  contract?: number;
  top?: string;
  nodes?: string[];
  /** For patches/all/a.yaml. */
  patch?: string;
  files?: Record<string, string>;
  only?: string;
}

export async function check({ minor = 12, contract = minor, top = "", nodes = [CP], patch, files, only }: Project) {
  const text = `version: 1\nname: lab\nendpoint: https://192.0.2.10:6443\ntalosVersion: v1.${minor}.2
kubernetesVersion: v1.33.2\ncontract: v1.${contract}\n${top}\nnodes:\n  ${nodes.join("\n  ")}\n`;
  const directory = scratch({ "cluster.yaml": text, ...(patch && { "patches/all/a.yaml": patch }), ...files });
  const { spec, problems } = readSpec({ directory });
  expect(problems).toEqual([]);
  const planned = planNodes(spec).filter(({ name }) => (only ?? name) === name);
  const result = await checkPatches(talosctl, spec, planned, bundle);
  return {
    rendered: result.rendered,
    problems: result.problems.map(({ file, line, message, fix }) => `${file ?? ""}:${line ?? ""} ${message} ${fix}`),
    warnings: result.warnings.filter((warning) => !warning.startsWith("talosctl")),
    said: result.warnings.filter((warning) => warning.startsWith("talosctl")),
  };
}

export const matching = (patterns: RegExp[]) => patterns.map((pattern) => expect.stringMatching(pattern));
export const runnable = <Row extends [string, Project, ...unknown[]]>(rows: Row[]) =>
  rows.filter(([, { minor = 12 }]) => minor <= known);

export const file = (fields) => `machine: { files: [{ content: x, permissions: 0o644, ${fields} }] }`;
export const dotted = (role) => [1, 2].map((n) => `a.dc${n}: { role: ${role}, address: 192.0.2.3${n} }`);
export const FQDN = "machine: { kubelet: { registerWithFQDN: true } }";
