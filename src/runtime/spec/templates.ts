// Fills one .yaml.tpl patch for one node.
import { isIP } from "node:net";
import type { Problem } from "../support/errors";
import { MIB } from "../support/files";
import { likelyWord } from "../support/suggest";
import { FROM_CODE, isStandIn } from "./from-code";
import { MOST_ALIASED, problemIn } from "./patches";
import type { Patch } from "./patches";
import { poolOf } from "./pools";
import type { Spec } from "./schema";
import { partsOf, quoted } from "./template-text";
import type { Reference, Slot } from "./template-text";
import { Leaf, leavesOf, levelOf, namesIn, valueIn, yamlOf } from "./variables";
import type { Level, Value } from "./variables";

const BUILT_IN = [
  "node.name",
  "node.address",
  "node.role",
  "node.pool",
  "cluster.name",
  "cluster.kubernetesVersion",
  "stack",
];
const ESCAPE = "For the plain characters, write $${.";

/** A value that the files alone do not give. */
export interface Gap extends Reference {
  readonly cause: "sealed" | "from-code" | "unknown";
}

export interface Filling {
  /** Missing if there are problems or gaps. */
  readonly patch?: Patch;
  readonly problems: Problem[];
  readonly gaps: Gap[];
  /** The encrypted variables that have to be opened first. */
  readonly sealed?: Patch;
}

/** The nearest first. */
export function levelsOf(spec: Spec, name: string): Level[] {
  const { pool, vars } = spec.nodes[name]!;
  const places = {
    [`nodes.${name}.vars`]: vars,
    [`pools.${pool}.vars`]: poolOf(spec.pools, pool)?.vars,
    vars: spec.vars,
  };
  return Object.entries(places).flatMap(([place, given]) => (given === undefined ? [] : levelOf(given, place)));
}

export function fillTemplate(template: Patch, spec: Spec, name: string): Filling {
  const { address, role, pool = "" } = spec.nodes[name]!;
  const own = [
    name,
    isStandIn(address) ? undefined : address,
    role,
    pool,
    spec.name,
    spec.kubernetesVersion,
    template.template!.stack,
  ];
  const levels = levelsOf(spec, name);
  const [problems, gaps, used]: [Problem[], Gap[], Leaf[]] = [[], [], []];
  const [texts, shape]: [string[], string[]] = [[], []];
  let sealed: Patch | undefined;
  let size = 0;

  const refuse = ({ line }: Reference, message: string, fix: string) =>
    void problems.push(problemIn(template, line, message, fix));
  // In an encrypted template, what looks like a name may be part of a password.
  const shown = (reference: Reference) => (template.secret ? "A variable here" : `The variable ${reference.name}`);

  function lookUp(reference: Reference): Value | undefined {
    const wanted = reference.name;
    if (wanted === undefined)
      return refuse(reference, "This ${ starts no variable.", `Write \${NAME}, with its value in vars. ${ESCAPE}`);
    if (BUILT_IN.includes(wanted)) {
      const text = own[BUILT_IN.indexOf(wanted)];
      return text === undefined ? void gaps.push({ ...reference, cause: "unknown" }) : new Leaf(text);
    }
    const level = levels.find((candidate) => candidate.closed ?? valueIn(candidate, wanted));
    if (level?.closed) {
      if (level.closed.encrypted) sealed = level.closed;
      return void gaps.push({ ...reference, cause: level.closed.encrypted ? "sealed" : "unknown" });
    }
    if (level) return valueIn(level, wanted);
    const known = [...BUILT_IN, ...levels.flatMap(({ values }) => namesIn(values))];
    const likely = template.secret ? undefined : likelyWord(wanted, known);
    const fix = `${likely ? `Did you mean ${likely}? ` : ""}Set it in the vars of the cluster, the pool or the node. ${ESCAPE}`;
    return refuse(reference, `${shown(reference)} is not set.`, fix);
  }

  function valueFor(reference: Reference, { isKey, isWhole }: Slot): Value {
    const value = lookUp(reference);
    if (value === undefined) return null;
    const leaves = leavesOf(value);
    size += leaves.reduce((sum, { text }) => sum + text.length + 1, 0);
    if (size > MOST_ALIASED) {
      const message = `With its variables filled in, this passes the limit of ${MOST_ALIASED / MIB} MiB.`;
      if (problems.length === 0) refuse(reference, message, "Use smaller values.");
      return null;
    }
    leaves.forEach((leaf) => used.push(leaf));
    if (leaves.some(({ text, from }) => from && text === FROM_CODE)) gaps.push({ ...reference, cause: "from-code" });
    else if (!isWhole && !(value instanceof Leaf))
      refuse(
        reference,
        `${shown(reference)} is a list or a mapping, and stands in a text.`,
        "Let it be the whole value.",
      );
    else if (isKey && leaves.some(({ from }) => from?.secret))
      refuse(reference, `${shown(reference)} is secret, and keys are not masked.`, "Use it only in values.");
    shape.push(reference.name === "node.name" ? "a name" : shapeOf(value));
    return value;
  }

  function fill(slot: Slot): string {
    const values = slot.pieces.map((piece) => (typeof piece === "string" ? new Leaf(piece) : valueFor(piece, slot)));
    const text = values.map((value) => (value instanceof Leaf ? value.text : "")).join("");
    texts.push(text);
    return (slot.isWhole ? yamlOf(values[0]!) : quoted(text)) + slot.padding;
  }

  const text = partsOf(template.text)
    .map((part) => (typeof part === "string" ? part : fill(part)))
    .join("");
  if (problems.length + gaps.length > 0) return { problems, gaps, sealed };
  const patch: Patch = {
    source: template.source,
    text,
    ...((template.secret === true || used.some(({ from }) => from?.secret)) && { secret: true }),
    ...(used.some(({ from }) => from?.code) && { code: true }),
    filled: { template: template.text, texts, shape: shape.join("\n") },
  };
  return { patch, problems, gaps };
}

/** Talos's checks take one address for another. Any other value counts as it is. */
function shapeOf(value: Value): string {
  if (!(value instanceof Leaf)) return yamlOf(value);
  const [host = "", ...prefix] = value.text.split("/");
  if (isIP(host)) return [`IPv${isIP(host)}`, ...prefix].join("/");
  return /^[\da-f]{2}(:[\da-f]{2}){5}$/i.test(value.text) ? "a MAC address" : yamlOf(value);
}
