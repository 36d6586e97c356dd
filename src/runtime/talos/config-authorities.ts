// Where a machine config keeps the Talos and Kubernetes CAs, in every layout, and the three edits of a rotation.
import { isMap, isScalar, parseAllDocuments, stringify } from "yaml";
import type { Node } from "yaml";
import { TalosStackError } from "../support/errors";
import { recordsOf } from "../support/json";
import { kubernetesCasOf } from "./cluster-keys";
import { listPaths, MachineConfig } from "./machine-config";
import { fromBase64 } from "./pki/certificate";
import type { KeyPair } from "./pki/certificate";
import type { Authority } from "./pki/rotation";

/** No node starts a stage before all have finished the one before, so any two nodes always trust each other. */
export const Stage = { untouched: 0, accepts: 1, issues: 2, retired: 3 } as const;
export type Stage = (typeof Stage)[keyof typeof Stage];

export interface Succession {
  readonly authority: Authority;
  readonly old: KeyPair;
  readonly next: KeyPair;
}

const DOCUMENT = "KubeAPIServerCAConfig";

function sectionOf(config: MachineConfig, authority: Authority): string {
  return authority === "os" ? "machine" : config.hasDocument("kubernetesCa") ? DOCUMENT : "cluster";
}

/** As base64 of PEM, with the issuing CA first. A worker's own document has only the list. */
function trustedBy(config: MachineConfig, authority: Authority): string[] {
  if (authority !== "os") return kubernetesCasOf(config);
  return [config.textOf("talosCa") ?? "", ...recordsOf(config.list("talosAcceptedCas")).map(({ crt }) => String(crt))];
}

const isOf = (pair: KeyPair, crt = "") =>
  fromBase64(crt).replace(/\s/g, "") === fromBase64(pair.crt).replace(/\s/g, "");

/** Undefined when the config's CA is neither of the two. */
export function stageOf(config: MachineConfig, { authority, old, next }: Succession): Stage | undefined {
  const [issuing, ...accepted] = trustedBy(config, authority);
  const accepts = (pair: KeyPair) => accepted.some((crt) => isOf(pair, crt));
  if (isOf(old, issuing)) return accepts(next) ? Stage.accepts : Stage.untouched;
  if (isOf(next, issuing)) return accepts(old) ? Stage.issues : Stage.retired;
  return undefined;
}

/** The config at a stage. All else keeps its very text, and other accepted CAs stay. */
export function atStage(config: MachineConfig, succession: Succession, stage: Stage): MachineConfig {
  const { authority, old, next } = succession;
  const section = sectionOf(config, authority);
  const others = trustedBy(config, authority).filter((crt) => !isOf(old, crt) && !isOf(next, crt));
  const issuing = stage < Stage.issues ? old : next;
  const accepted = [...others, ...(stage === Stage.accepts ? [next.crt] : stage === Stage.issues ? [old.crt] : [])];
  const isWorker = config.role === "worker";
  const values =
    section !== DOCUMENT
      ? { ca: { crt: issuing.crt, key: isWorker ? "" : issuing.key }, acceptedCAs: accepted.map((crt) => ({ crt })) }
      : isWorker
        ? { acceptedCAs: [issuing.crt, ...accepted].map(fromBase64) }
        : {
            issuingCA: { cert: fromBase64(issuing.crt), key: fromBase64(issuing.key) },
            acceptedCAs: accepted.map(fromBase64),
          };
  const edited = new MachineConfig(
    Object.entries(values).reduce(
      (text, [key, value]) => withValue(text, section, key, value),
      `${config.text.replace(/\n$/, "")}\n`,
    ),
  );
  const stray = config.changesTo(edited).filter(({ path }) => path[0] !== section || !(path[1]! in values));
  if (stray.length === 0 && stageOf(edited, succession) === stage) return edited;
  throw new TalosStackError(
    `Its config cannot be given another CA without a change of ${listPaths(stray) || section}.`,
  );
}

/** Splices the text, since a YAML writer would respell values such as 0644, which Go reads in its own way. */
function withValue(text: string, section: string, key: string, value: unknown): string {
  const documents = [...parseAllDocuments(text, { logLevel: "silent" })];
  const map =
    section === DOCUMENT
      ? documents.find((document) => document.get("kind") === DOCUMENT)?.contents
      : documents.find((document) => !document.has("kind") && document.has(section))?.get(section);
  if (!isMap<Node, Node>(map)) return text;
  const pair = map.items.find((item) => isScalar(item.key) && item.key.value === key);
  const isEmpty = Array.isArray(value) && value.length === 0;
  if (!pair && isEmpty) return text;
  const [start] = (pair ?? map.items[0]!).key.range!;
  const lineStart = text.lastIndexOf("\n", start) + 1;
  const newLine = `\n${" ".repeat(start - lineStart)}`;
  const entry = map.flow
    ? `"${key}": ${JSON.stringify(value)}`
    : stringify({ [key]: value }, { lineWidth: 0, indent: 4 })
        .trimEnd()
        .replaceAll("\n", newLine);
  if (!pair) return text.slice(0, start) + entry + (map.flow ? ", " : newLine) + text.slice(start);
  const end = text.slice(0, (pair.value ?? pair.key).range![1]).trimEnd().length;
  return (isEmpty && !map.flow ? text.slice(0, lineStart - 1) : text.slice(0, start) + entry) + text.slice(end);
}
