import { z } from "zod";
import { answersSchema, FLAGS } from "../../../src/project/answers";
import { specJsonSchema } from "../../../src/runtime/spec/schema";
import { settingsSchema } from "../../../src/runtime/talos/settings";
import { code, codeList, plain, table } from "./markdown";

export interface JsonSchema {
  description?: string;
  default?: unknown;
  required?: string[];
  properties?: Record<string, JsonSchema>;
  additionalProperties?: JsonSchema | false;
  items?: JsonSchema;
  anyOf?: JsonSchema[];
}

export interface Key {
  path: string;
  required: boolean;
  schema: JsonSchema;
}

/** Paths whose keys are listed at another path already. Only the keys that they add get rows. */
const SAME_KEYS = {
  "releases[].probes[].": "probes[].",
  "nodes.NAME.image.": "image.",
  "nodes.NAME.installDisk.": "installDisk.",
  "nodes.NAME.proxmox.": "proxmox.",
  "nodes.NAME.hcloud.": "hcloud.",
  "pools.NAME.": "nodes.NAME.",
};

export function keysOf(schema: JsonSchema, prefix = ""): Key[] {
  return Object.entries(schema.properties ?? {}).flatMap(([name, property]) => {
    const path = prefix + name;
    return [{ path, required: schema.required?.includes(name) ?? false, schema: property }, ...below(property, path)];
  });
}

const below = (schema: JsonSchema, path: string): Key[] => [
  ...keysOf(schema, `${path}.`),
  ...(schema.items ? below(schema.items, `${path}[]`) : []),
  ...(schema.additionalProperties ? below(schema.additionalProperties, `${path}.NAME`) : []),
  ...(schema.anyOf ?? []).flatMap((choice) => below(choice, path)),
];

export const specKeys = () => keysOf(specJsonSchema());

export function settingsKeys(): Key[] {
  const answers = keysOf(z.toJSONSchema(answersSchema, { io: "output" }) as JsonSchema, "answers.").map((key) => {
    const flag = FLAGS[key.path.replace("answers.", "")];
    return { ...key, required: false, schema: { description: flag && code(flag), ...key.schema } };
  });
  return [...keysOf(z.toJSONSchema(settingsSchema, { io: "input" }) as JsonSchema), ...answers];
}

export const defaultText = (value: unknown) => code(JSON.stringify(value).replaceAll('"', ""));

function keyTable(keys: Key[]): string {
  const paths = new Set(keys.map(({ path }) => path));
  const isRepeat = (path: string) =>
    Object.entries(SAME_KEYS).some(([here, there]) => path.startsWith(here) && paths.has(path.replace(here, there)));
  const rows = keys
    .filter(({ path }) => !isRepeat(path))
    .map(({ path, required, schema }) => {
      if (!schema.description) throw new Error(`${path} has no description. Add .describe() to its schema.`);
      // A section's default is those of its keys.
      const hasDefault = schema.default !== undefined && !schema.properties;
      return [
        code(path),
        required ? "required" : hasDefault ? defaultText(schema.default) : "",
        plain(schema.description),
      ];
    });
  return table(["Key", "Default", "Meaning"], rows);
}

export function keysPage(): string[] {
  const keys = specKeys();
  const namesBelow = (prefix: string) =>
    keys.flatMap(({ path }) => (path.startsWith(prefix) ? path.slice(prefix.length).split(/[.[]/)[0]! : []));
  const nodeOnly = namesBelow("nodes.NAME.").filter((name) => !namesBelow("pools.NAME.").includes(name));
  return [
    "# Keys and defaults",
    "## cluster.yaml",
    `Any other key is an error. A pool takes a node's keys except ${codeList(nodeOnly)}. Nested \`image\`, ` +
      "`installDisk`, `proxmox`, `hcloud` and `probes` take the same keys as the cluster's.",
    keyTable(keys),
    "## talos-stack.json",
    keyTable(settingsKeys()),
  ];
}
