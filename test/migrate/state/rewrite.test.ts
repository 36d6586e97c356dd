import fc from "fast-check";
import { beforeAll, describe, expect, it } from "vitest";
import YAML from "yaml";
import { defaultsInState, differingPaths, rewriteState } from "../../../src/migrate/state";
import { clustersIn } from "../../../src/runtime/stack/stack-cluster";
import {
  isSecretEnvelope,
  resourcesOf,
  type StackState,
  type StateResource,
  wrapSecret as secret,
} from "../../../src/runtime/tools/pulumi/state";
import { findLeaks, secretsIn } from "../../support";
import { OLD, oldCredentials, OldState } from "../../support/old-state";
import { referenceStack } from "../../support/pulumiverse-state";

let reference: Awaited<ReturnType<typeof referenceStack>>;
beforeAll(async () => void (reference = await referenceStack()));

const rewrite = (state: StackState) => rewriteState(state, { organization: "organization" });
const named = (state: StackState, name: string) => resourcesOf(state).find(({ urn }) => urn.endsWith(`::${name}`))!;
const isOld = ({ type }: StateResource) => type.startsWith("talos:") || type === "pulumi:providers:talos";

function referencesOf(entry: StateResource): string[] {
  const byProperty = Object.values((entry.propertyDependencies ?? {}) as Record<string, string[]>).flat();
  const provider = entry.provider?.slice(0, entry.provider.lastIndexOf("::"));
  return [entry.parent, provider, entry.deletedWith, entry.dependencies, entry.replaceWith, byProperty]
    .flat()
    .filter(Boolean) as string[];
}

/** The engine's rules for a state, and the rule by which it makes URNs. */
function expectValid(state: StackState): void {
  const seen = new Map<string, StateResource>();
  for (const entry of resourcesOf(state)) {
    expect(referencesOf(entry).filter((urn) => !seen.has(urn))).toEqual([]);
    expect(seen.has(entry.urn)).toBe(false);
    if (entry.provider) expect([...seen.values()].map(({ urn, id }) => `${urn}::${id}`)).toContain(entry.provider);
    const ancestors = entry.parent?.split("::")[2]!.replace(/^pulumi:pulumi:Stack$/, "");
    expect(entry.urn.split("::")[2]).toBe(ancestors ? `${ancestors}$${entry.type}` : entry.type);
    seen.set(entry.urn, entry);
  }
}

describe("any state", () => {
  const step = fc.record({
    kind: fc.constantFrom(
      "secrets",
      "apply",
      "bootstrap",
      "kubeconfig",
      "schematic",
      "component",
      "consumer",
      "talos",
      "kubernetes",
    ),
    name: fc.constantFrom("a", "b::c", "d$e", "x-talos-apply"),
    parent: fc.option(fc.nat()),
    dependsOn: fc.array(fc.nat(), { maxLength: 3 }),
    deletedWith: fc.option(fc.nat()),
    provider: fc.nat(),
    protect: fc.boolean(),
    retainOnDelete: fc.boolean(),
  });
  const states = fc.array(step, { maxLength: 20 }).map((steps) => {
    const old = new OldState(reference.credentials);
    const declared = [old.root];
    const pick = (index: number) => declared[index % declared.length]!;
    for (const [index, { kind, name: prefix, protect, retainOnDelete, ...links }] of steps.entries()) {
      const name = `${index}${prefix}`;
      const dependsOn = links.dependsOn.map(pick);
      const providers = declared.filter(
        ({ type }) => type === `pulumi:providers:${kind === "consumer" ? "kubernetes" : "talos"}`,
      );
      const options = {
        ...{ dependsOn, protect, retainOnDelete, propertyDependencies: { a: dependsOn.map(({ urn }) => urn) } },
        ...(links.parent !== null && { parent: pick(links.parent) }),
        ...(links.deletedWith !== null && { deletedWith: pick(links.deletedWith).urn }),
      };
      const provided = {
        ...options,
        ...(providers.length > 0 && { provider: providers[links.provider % providers.length] }),
      };
      const node = { node: `127.0.9.${index}` };
      const make = {
        secrets: () => old.secrets(name, provided),
        apply: () => old.apply(name, reference.configs["cp-1"]!, { ...node, onDestroy: { reset: protect } }, provided),
        bootstrap: () => old.bootstrap(name, node, provided),
        kubeconfig: () => old.kubeconfig(name, node, provided),
        schematic: () => old.schematic(name, "id", "customization: {}", provided),
        component: () => old.add("my:talos:Group", name, options),
        consumer: () => old.consumer(name, secret(name), provided),
        talos: () => old.provider("talos", name, { version: "0.7.1" }, options),
        kubernetes: () => old.provider("kubernetes", name, {}, options),
      };
      declared.push(make[kind]());
    }
    return old.export;
  });
  const forAll = (seed: number, check: (state: StackState) => void) =>
    fc.assert(fc.property(states, check), { seed, numRuns: 60 });

  it("stays valid, loses every old entry, is not changed itself, and has nothing left for a second rewrite", () => {
    forAll(1, (before) => {
      const text = JSON.stringify(before);
      const { state } = rewrite(before);
      expectValid(before);
      expectValid(state);
      expect(resourcesOf(state).filter(isOld)).toEqual([]);
      expect(JSON.stringify(before) === text).toBe(true);
      expect(rewrite(state)).toMatchObject({ state, plan: [] });
    });
  });

  it("keeps other resources' values and links, and gives each new entry its resource's safeguards", () => {
    forAll(2, (before) => {
      const { state, renamed } = rewrite(before);
      const move = (urn: unknown) => renamed.get(urn as string) ?? urn;
      for (const old of resourcesOf(before).filter(({ urn }) => !urn.includes("::default"))) {
        const now = resourcesOf(state).find(({ urn }) => urn === move(old.urn))!;
        if (!isOld(old)) {
          expect([now.id, now.inputs, now.outputs, now.protect]).toEqual([
            old.id,
            old.inputs,
            old.outputs,
            old.protect,
          ]);
          expect(referencesOf(now)).toEqual(referencesOf(old).map(move));
          continue;
        }
        const name = `::${old.urn.split("::").slice(3).join("::")}-talos-`;
        for (const entry of resourcesOf(state).filter(({ urn }) => urn.includes(name))) {
          expect([entry.parent, entry.deletedWith, entry.retainOnDelete]).toEqual([
            move(old.parent),
            move(old.deletedWith),
            old.retainOnDelete,
          ]);
          expect(entry.dependencies).toEqual(expect.arrayContaining((old.dependencies ?? []).map(move)));
          if (!entry.urn.endsWith("-fetch")) expect(entry.protect).toBe(old.protect || entry.urn.endsWith("-secrets"));
        }
      }
    });
  });
});

describe("the reference stack", () => {
  it("keeps its secrets, nodes and kubeconfig where the commands find them", () => {
    const [cluster, ...others] = clustersIn(resourcesOf(rewrite(reference.state).state));
    expect(others).toEqual([]);
    expect(cluster!.bundle).toEqual(YAML.parse(reference.secrets));
    expect(cluster!.credentials.crt).toBe(reference.credentials.clientConfiguration.clientCertificate);
    expect(cluster).toMatchObject({ clusterName: "lab", kubeconfig: reference.outputs.kubeconfig });
    const roleOf = (name: string) => (name.startsWith("cp") ? "controlplane" : "worker");
    expect(cluster!.nodes.map(({ route, role }) => ({ ...route, role }))).toEqual(
      Object.entries(reference.nodes).map(([name, address]) => ({ name, address, role: roleOf(name) })),
    );
  });

  it("has no secret outside an envelope, nor in its plan", () => {
    const { state, plan } = rewrite(reference.state);
    const unmarked = JSON.stringify(state, (_key, value) => (isSecretEnvelope(value) ? null : value));
    const secrets = secretsIn(reference.secrets, reference.outputs.kubeconfig, reference.outputs.talosconfig);
    expect(findLeaks(secrets, { unmarked, plan: plan.join("\n") })).toEqual([]);
    expect(findLeaks(secrets, { whole: JSON.stringify(state) })).not.toEqual([]);
    expect(plan).toContain("convert Bootstrap cp-1 to Command cp-1-talos-bootstrap");
    expect(plan).toContain("move Command after-bootstrap with its parent");
  });

  it("converts alike under the Terraform bridge's names, and takes the defaults of that provider's version", () => {
    const flat = JSON.stringify(reference.state)
      .replace(
        /talos:(\w+)\/(\w+):(\w+)/g,
        (_, module: string, _file, type: string) =>
          `talos:index/${module}${type}:${module[0]!.toUpperCase()}${module.slice(1)}${type}`,
      )
      .replaceAll('"version":"0.7.1"', '"version":"0.8.1"');
    expect(rewrite(JSON.parse(flat)).state).toEqual(rewrite(reference.state).state);
    expect(defaultsInState(JSON.parse(flat))).toMatchObject({ provider: "0.6.0", contract: "v1.10" });
    expect(defaultsInState(reference.state)).toMatchObject({ contract: "v1.12", imageFactoryUrl: "http://127.0.9.9" });
    expect(defaultsInState(rewrite(reference.state).state)).toBeUndefined();
  });
});

describe("single resources", () => {
  const build = (add: (old: OldState) => unknown, credentials = reference.credentials) => {
    const old = new OldState(credentials);
    add(old);
    return old.export;
  };

  it("get a delete only where a reset was asked for", () => {
    const { state } = rewrite(
      build((old) =>
        [true, false].map((reset) => old.apply(`${reset}`, "machine: {}", { node: "a", onDestroy: { reset } })),
      ),
    );
    expect(resourcesOf(state).filter(({ inputs }) => inputs?.delete)).toEqual([named(state, "true-talos-reset")]);
  });

  it("are noted when a credential is due or a schematic's id is stale, and keep that id", () => {
    const due = oldCredentials(reference.secrets, { clientDays: -1, kubeconfigDays: 10 });
    const { state, notes } = rewrite(
      build(
        (old) => [
          old.secrets("s"),
          old.kubeconfig("k", { node: "a" }),
          (old.schematic("i", "first", "").outputs!.id = "second"),
        ],
        due,
      ),
    );
    expect(notes).toEqual(
      [/client certificate of s is due/, /kubeconfig k is due/, /keeps the id first/].map((note) =>
        expect.stringMatching(note),
      ),
    );
    expect(named(state, "i-talos-schematic").outputs!.stdout).toBe("first");
    expect(rewrite(reference.state).notes).toEqual([]);
  });

  it.each<[string, (old: OldState) => unknown, RegExp]>([
    ["a pending delete", (old) => old.secrets("s", { delete: true }), /left unfinished/],
    ["an unknown type", (old) => old.add("talos:index/talosMachineSecrets:TalosMachineSecrets", "s"), /adopt/],
    ["a resource that was read", (old) => old.secrets("s", { external: true }), /get\(\)/],
    ["secrets without their values", (old) => old.add(OLD.secrets, "s"), /Secrets s cannot be converted/],
    [
      "ciphertext",
      (old) => old.bootstrap("b", { node: { ...secret(""), plaintext: undefined, ciphertext: "x" } }),
      /--show-secrets/,
    ],
    [
      "a damaged secret",
      (old) => old.bootstrap("b", { node: { ...secret(""), plaintext: "hunter2" } }),
      /^(?!.*hunter2).*damaged/,
    ],
    [
      "namesakes whose parents become one type",
      (old) =>
        [old.bootstrap("b", { node: "a" }), old.schematic("i", "id", "")].map((parent) =>
          old.consumer("twin", "", { parent }),
        ),
      /share the URN .*::twin/,
    ],
  ])("are refused with %s", (_title, add, message) => expect(() => rewrite(build(add))).toThrow(message));

  it("are refused while operations are pending", () => {
    expect(() =>
      rewrite({ version: 3, deployment: { ...reference.state.deployment, pending_operations: [{}] } }),
    ).toThrow("pending operations");
  });
});

describe("differingPaths", () => {
  it("names the config path inside a request, and no value", () => {
    const inputs = (config: string) => {
      const old = new OldState(reference.credentials);
      old.apply("one", config, { node: "a" });
      return named(rewrite(old.export).state, "one-talos-apply").inputs;
    };
    const config = reference.configs["cp-1"]!;
    expect(differingPaths(inputs(config), inputs(config.replace(/token: \S+/, "token: other")))).toEqual([
      "stdin.config: machine.token",
    ]);
    expect(differingPaths(inputs(config), inputs(`# note\n${config}`))).toEqual([]);
  });

  it("tells comments and secretness from changes, in base64 too", () => {
    const [a, b] = ["machine: {} # a\n", "machine: {} # b\n"];
    expect(differingPaths({ data: btoa(a), list: [1, 2] }, { data: btoa(b), list: [1] })).toEqual([
      "data (comments only)",
      "list[1]",
    ]);
    expect(differingPaths({ data: a }, { data: secret(a) })).toEqual(["data (only in being secret)"]);
  });
});
