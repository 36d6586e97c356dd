// The operator's variables, as `vars`.
import { quoted } from "../../runtime/spec/template-text";
import { isRecord } from "../../runtime/support/json";
import { credentialsIn, variablesIn } from "./credentials";
import type { KnownNode, OwnPatch, OwnPatches, Variable, VariableValue } from "./own-patches";

const templatesAmong = (patches: readonly OwnPatch[]) =>
  patches.flatMap(({ text, isTemplate }) => (isTemplate ? text : []));

export class Variables {
  private readonly supplyCredentials: ReadonlySet<string>;

  constructor(private readonly own: OwnPatches) {
    this.supplyCredentials = new Set(templatesAmong(own.all).flatMap((text) => credentialsIn(text, true).variables));
  }

  /** The entries of `vars` that these patches need: one of plain values, and one with the names of its secrets. */
  usedBy(patches: readonly OwnPatch[], node?: KnownNode): { text: string; secrets: string[] }[] {
    const names = new Set(templatesAmong(patches).flatMap(variablesIn));
    const used = this.own.variablesOf(node).filter(({ name }) => names.has(name));
    const secret = used.filter((variable) => this.isSecret(variable));
    const plain = used.filter((variable) => !secret.includes(variable));
    return [
      { text: yamlOf(plain), secrets: [] },
      { text: yamlOf(secret), secrets: secret.map(({ name }) => name) },
    ].filter(({ text }) => text !== "");
  }

  secretValuesOf(node?: KnownNode): string[] {
    const leavesOf = (value: VariableValue): string[] =>
      typeof value === "string" ? [value] : Object.values(value ?? {}).flatMap(leavesOf);
    return this.own.variablesOf(node).flatMap((variable) => (this.isSecret(variable) ? leavesOf(variable.value) : []));
  }

  /** A mapping is written whole, so a password in it counts even if no patch uses that. */
  private isSecret(variable: Variable): boolean {
    const { isSecret, name } = variable;
    return isSecret || this.supplyCredentials.has(name) || credentialsIn(yamlOf([variable])).paths.length > 0;
  }
}

/** A value that reads as a number or a boolean stays one, as it did where it was inserted as text. */
function yamlOf(variables: readonly Variable[]): string {
  const flow = (value: VariableValue): string => {
    if (value === null) return "null";
    if (Array.isArray(value)) return `[${value.map(flow).join(", ")}]`;
    if (!isRecord(value)) return /^(true|false|0|-?[1-9]\d{0,14})$/.test(value) ? value : quoted(value);
    const entries = Object.entries(value).map(([key, item]) => `${quoted(key)}: ${flow(item)}`);
    return `{ ${entries.join(", ")} }`;
  };
  return variables.map(({ name, value }) => `${name}: ${flow(value)}\n`).join("");
}
