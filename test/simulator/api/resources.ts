import { once } from "node:events";
import YAML from "yaml";
import type { SimulatedNode } from "../node";
import { ApiError, encode, type Message, type Methods } from "./protocol";
import { type Item, type ResourceKind, resourceKinds } from "./resource-kinds";

const [CREATED, UPDATED, DESTROYED] = [0, 1, 2];

const definitions: Item[] = Object.entries(resourceKinds).map(([type, { namespace, aliases = [] }]) => {
  const plural = type.split(".")[0]!;
  const singular = plural.replace(/(?<=us|ss)es$|s$/, "");
  const allAliases = [...[plural, singular, type].map((name) => name.toLowerCase()), ...aliases];
  const spec = { type, displayType: singular, defaultNamespace: namespace, allAliases };
  return { id: type.toLowerCase(), spec, proto: encode("cosi.resource.DefinitionSpec", spec) };
});

/** talosctl lists them before every `get`, so they are written once. */
const definitionTexts = new Map(definitions.map(({ spec }) => [spec, YAML.stringify(spec)]));

const knownTo = (node: SimulatedNode) =>
  definitions.filter(({ spec }) => node.minor >= (resourceKinds[(spec as Message).type]!.since ?? 0));

const kinds: Record<string, ResourceKind> = {
  ...resourceKinds,
  "ResourceDefinitions.meta.cosi.dev": { namespace: "meta", items: knownTo },
};

function itemsOf(node: SimulatedNode, { namespace, type }: Message, roles: string[]): Item[] {
  const kind = kinds[type];
  if (kind?.sensitive && !roles.includes("os:admin")) throw new ApiError("PERMISSION_DENIED", "not authorized");
  return kind && kind.namespace === namespace ? kind.items(node) : [];
}

function toResource(node: SimulatedNode, { namespace, type }: Message, { id, spec, proto, version = 1 }: Item) {
  // Before 1.12 a machine config travels as raw YAML; since then as one string, which an annotation announces.
  const isText = typeof spec === "string";
  const annotations = isText && node.minor >= 12 ? { "talos.dev/yaml-spec": "1" } : {};
  const yaml = !isText
    ? (definitionTexts.get(spec) ?? YAML.stringify(spec))
    : node.minor >= 12
      ? JSON.stringify(spec)
      : spec;
  return {
    metadata: { namespace, type, id, version: `${version}`, phase: "running", annotations },
    spec: { proto, yaml },
  };
}

const reading = { role: "os:reader", inMaintenance: true } as const;

export const resourceMethods: Methods = {
  ResourceList: {
    ...reading,
    handle: (node, query, { roles }) =>
      itemsOf(node, query, roles).map((item) => ({ resource: toResource(node, query, item) })),
  },
  ResourceGet: {
    ...reading,
    handle(node, query, { roles }) {
      const item = itemsOf(node, query, roles).find(({ id }) => id === query.id);
      if (item) return { resource: toResource(node, query, item) };
      throw new ApiError("NOT_FOUND", `resource ${query.type}(${query.namespace}/${query.id}@undefined) doesn't exist`);
    },
  },
  ResourceWatch: {
    ...reading,
    async *handle(node, query, { roles, signal }) {
      if (!query.id) throw new ApiError("UNIMPLEMENTED", "the simulator watches single resources only");
      const current = () => itemsOf(node, query, roles).find(({ id }) => id === query.id);
      const resource = (item?: Item) => toResource(node, query, item ?? { id: query.id, spec: {} });
      let last = current();
      // An empty message tells the client that the watch is set up.
      yield {};
      yield { events: [{ type: last ? CREATED : DESTROYED, resource: resource(last) }] };
      for (;;) {
        await once(node, "change", { signal });
        const now = current();
        if (JSON.stringify(now) === JSON.stringify(last)) continue;
        const type = !now ? DESTROYED : last ? UPDATED : CREATED;
        yield { events: [{ type, resource: resource(now ?? last), old: type === UPDATED ? resource(last) : null }] };
        last = now;
      }
    },
  },
};
