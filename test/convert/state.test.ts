import { gzipSync } from "node:zlib";
import { beforeAll, describe, expect, it } from "vitest";
import YAML from "yaml";
import { carriedCredentials } from "../../src/adopt/founded-entries";
import { sourceIn } from "../../src/adopt/source-stack";
import { checkNodes } from "../../src/convert/check-nodes";
import { inheritanceOf } from "../../src/convert/inheritance";
import { leaveToCode, markDeletedMachines } from "../../src/convert/keys-from-code";
import { migratedStackIn, otherSecretsOf } from "../../src/convert/migrated-stack";
import { lostDependencies, Outside } from "../../src/convert/outside";
import { refuseUnfinishedEdit } from "../../src/convert/plan-stack";
import { rewriteForProgram } from "../../src/convert/rewrite";
import { defaultsInState, rewriteState } from "../../src/migrate/state";
import { checkSpecText } from "../../src/runtime/spec/load";
import { likenessToMigrated, mayHaveMigratedTwin } from "../../src/runtime/stack/migrated-twin";
import { unignoredUserData } from "../../src/runtime/stack/user-data";
import { settingsSchema } from "../../src/runtime/talos/settings";
import { describeUrn, nameOfUrn, unwrapSecrets, wrapSecret } from "../../src/runtime/tools/pulumi/state";
import { Talosctl } from "../../src/runtime/tools/talosctl/talosctl";
import { newSecrets, sharedSecrets, simulate } from "../simulator";
import { oldCredentials, OldState } from "../support/old-state";
import { oldConfig, referenceStack, SCHEMATIC_ID } from "../support/pulumiverse-state";
import { useTalosctl } from "../toolchain";

const ENDPOINT = "https://10.0.0.10:6443";
const ADDRESSES = ["10.0.0.1", "10.0.0.2"];
let secrets: string, config: string;
useTalosctl();
beforeAll(async () => {
  secrets = await sharedSecrets();
  config = await oldConfig(secrets, "0.7.1", "controlplane", ENDPOINT);
});

const newState = (version?: string) => new OldState(oldCredentials(secrets, { endpoint: ENDPOINT }), { version });
const resource = (old: OldState, type: string, name: string, values = {}) =>
  old.add(`x:y:${type}`, name, { id: name, ...values });

function migrated(build: (old: OldState) => void) {
  const old = newState();
  old.secrets("secrets");
  build(old);
  return migratedStackIn({ directory: "/", stack: "dev" }, rewriteState(old.export, { organization: "o" }).state)!;
}

const specOf = (more = {}, address = "10.9.0.1") =>
  checkSpecText(
    YAML.stringify({
      ...{ version: 1, name: "other", endpoint: "https://10.9.0.10:6443", contract: "v1.12" },
      ...{ talosVersion: "v1.12.6", kubernetesVersion: "v1.35.0", nodes: { a: { role: "controlplane", address } } },
      ...more,
    }),
    "cluster.yaml",
  );

describe("a TalosCluster that is new to a migrated stack", () => {
  const access = { node: ADDRESSES[0] };
  it.each([
    ["applies", (old: OldState) => old.apply("cp", config, access)],
    ["nothing but a kubeconfig", (old: OldState) => old.kubeconfig("admin", access)],
    ["user data", (old: OldState) => [old.bootstrap("etcd", access), old.kubeconfig("admin", access)]],
  ])("is known for that cluster by any of four things, with %s", (_, build) => {
    const { resources } = migrated(build);
    const state = new Map(resources.map(({ urn, outputs }) => [urn, unwrapSecrets(outputs ?? {}) as never]));
    const likeness = (spec, ca?) => likenessToMigrated(resources, state, spec, ca);
    expect(mayHaveMigratedTwin(resources, "cluster")).toBe(true);
    expect(likeness(specOf({}, ADDRESSES[0]))).toBe("the address of a");
    expect(likeness(specOf(), YAML.parse(secrets).certs.os.crt)).toBe("its secrets");
    expect(likeness(specOf({ endpoint: ENDPOINT }))).toBe("its endpoint");
    expect(likeness(specOf({ name: "lab" }))).toBe("its name");
    expect(likeness(specOf())).toBeUndefined();
  });

  it("is none where the stack has only secrets", () => {
    expect(mayHaveMigratedTwin(migrated(() => {}).resources, "cluster")).toBe(false);
  });
});

describe("what the new program has to register", () => {
  /** `nodes` and `component` name what it does register. */
  function lost(build: (old: OldState) => void, nodes: string[][], component: string[] = []) {
    const stack = migrated(build);
    const urns = (names: string[]) =>
      stack.resources.filter(({ urn }) => names.includes(nameOfUrn(urn))).map(({ urn }) => urn);
    const registered = nodes.map((names, index) => ({
      name: `n${index}`,
      address: ADDRESSES[index],
      urns: urns(names),
    }));
    const ties = new Outside(stack).tiesOf(ADDRESSES);
    return lostDependencies(ties, { component: urns(component), nodes: registered }, (urn) => urn).join("\n");
  }
  const eachNode = (optionsOf) => (old: OldState) => {
    const network = resource(old, "Network", "net");
    const vms = ADDRESSES.map((_, index) => resource(old, "Vm", `vm${index}`));
    ADDRESSES.forEach((node, index) => old.apply(`n${index}`, config, { node }, optionsOf(vms, index, network)));
  };

  it.each([
    ["dependsOn", (vms, index) => ({ dependsOn: [vms[index]] })],
    ["parent", (vms, index) => ({ parent: vms[index] })],
    ["a dependsOn of every machine", (vms) => ({ dependsOn: vms })],
  ])("is a node's machine from %s, for which the component's dependsOn does not do", (_, optionsOf) => {
    expect(lost(eachNode(optionsOf), [["vm0"], ["vm1"]])).toBe("");
    expect(lost(eachNode(optionsOf), [["vm0"], []], ["vm0", "vm1"])).toMatch(/^[^\n]*x:y:Vm vm1[^\n]*machine[^\n]*$/);
  });

  it("is what all nodes waited for, on the component", () => {
    const build = eachNode((vms, index, network) => ({ dependsOn: [vms[index], network] }));
    expect(lost(build, [["vm0"], ["vm1"]])).toMatch(/x:y:Network net.*dependsOn/);
    expect(lost(build, [["vm0"], ["vm1"]], ["net"])).toBe("");
  });

  it("is what a component around the nodes waited for", () => {
    const build = (old: OldState) => {
      const parent = old.add("x:y:Talos", "talos", { dependsOn: [resource(old, "Network", "net")] });
      ADDRESSES.forEach((node, index) => old.apply(`n${index}`, config, { node }, { parent }));
    };
    expect(lost(build, [[], []])).toMatch(/x:y:Network net.*dependsOn/);
    expect(lost(build, [[], []], ["net"])).toBe("");
  });

  it("is also a machine that came after another node, unless it took an input from the cluster", () => {
    const build = (takesInput: boolean) => (old: OldState) => {
      const first = old.apply("n0", config, { node: ADDRESSES[0] }, { dependsOn: [resource(old, "Vm", "vm0")] });
      const propertyDependencies = takesInput ? { note: [first.urn] } : {};
      const vm = resource(old, "Vm", "vm1", { dependsOn: [first], propertyDependencies });
      old.apply("n1", config, { node: ADDRESSES[1] }, { dependsOn: [vm] });
    };
    expect(lost(build(false), [["vm0"], []])).toMatch(/^n1 no longer depends on x:y:Vm vm1/);
    expect(lost(build(true), [["vm0"], []])).toBe("");
    expect(new Outside(migrated(build(true))).tiesOf(ADDRESSES).pauses.map(({ id }) => id)).toEqual(["vm1"]);
  });

  it("is whatever made an address, but no DNS record of it and no pause between two nodes", () => {
    const build = (old: OldState) => {
      resource(old, "Vm", "vm1", { outputs: { ips: [[`${ADDRESSES[1]}/24`]] } });
      resource(old, "Record", "dns", { inputs: { value: ADDRESSES[1] }, outputs: { value: ADDRESSES[1] } });
      const first = old.apply("n0", config, { node: ADDRESSES[0] });
      old.apply(
        "n1",
        config,
        { node: ADDRESSES[1] },
        { dependsOn: [resource(old, "Sleep", "pause", { dependsOn: [first] })] },
      );
    };
    expect(new Outside(migrated(build)).sourcesOf(ADDRESSES[1]).map(({ output }) => output)).toEqual(["ips[0][0]"]);
    expect(lost(build, [[], []])).toMatch(/^n1 no longer depends on x:y:Vm vm1[^\n]*$/);
  });
});

describe("the rewrite", () => {
  const COMPONENT = "urn:pulumi:dev::lab::talos-stack:index:TalosCluster::cluster";
  /** The program declares the component, and whatever `declare` makes of the present entries. */
  function rewrite(build: (old: OldState) => void, declare: (find: (name: string) => never) => object[]) {
    const { resources } = migrated(build);
    const find = (name: string) => resources.find(({ urn }) => nameOfUrn(urn) === name) as never;
    const component = { urn: COMPONENT, type: "talos-stack:index:TalosCluster", parent: resources[0].urn };
    const registrations = [resources[0], component, ...declare(find)].map((entry: never) => ({
      entry,
      was: resources.find(({ urn }) => urn === entry["urn"])?.urn,
    }));
    return rewriteForProgram(
      resources,
      { cluster: { urn: COMPONENT, spec: specOf(), unknown: [] }, registrations },
      new Map(),
    );
  }
  const withChild = (old: OldState) => {
    const wrapper = old.add("x:y:Wrapper", "talos");
    resource(old, "Record", "child", { parent: old.apply("cp", config, { node: ADDRESSES[0] }, { parent: wrapper }) });
  };
  const moved = { urn: "urn:pulumi:dev::lab::x:y:Record::child", type: "x:y:Record", custom: true };

  it("drops a component that only held the old resources, moves their child, and names it if it no longer waits", () => {
    const { resources, unordered } = rewrite(withChild, () => [moved]);
    const left = resources.filter(({ type }) => !type.startsWith("pulumi:p")).map(({ urn, id }) => [urn, id]);
    expect(left).toEqual([
      [moved.urn, "child"],
      [COMPONENT, undefined],
    ]);
    expect(unordered).toEqual(["x:y:Record child"]);
    expect(rewrite(withChild, () => [{ ...moved, dependencies: [COMPONENT] }]).unordered).toEqual([]);
  });

  it("refuses a child that is gone, an apply that is still there, and a dependency on something new", () => {
    expect(() => rewrite(withChild, () => [])).toThrow(/no longer declares[^]*x:y:Record child/);
    expect(() => rewrite(withChild, (find) => [moved, find("cp-talos-apply")])).toThrow(/still declares[^]*\n {2}cp\n/);
    const dependencies = ["urn:pulumi:dev::lab::x:y:Bucket::new"];
    expect(() => rewrite(withChild, () => [{ ...moved, dependencies }])).toThrow(
      /does not have yet:\n.*x:y:Bucket new/,
    );
  });
});

describe("a machine.Secrets whose keys no node has", () => {
  async function besideUnusedSecrets(hasOwn: boolean) {
    const unused = new OldState(oldCredentials(await newSecrets())).secrets("unused", {}, "v1.9");
    const old = newState();
    old.resources.push({ ...unused, provider: `${old.defaultProvider.urn}::${old.defaultProvider.id}` });
    if (hasOwn) old.secrets("secrets");
    old.apply("cp", config, { node: ADDRESSES[0] });
    return migratedStackIn({ directory: "/", stack: "dev" }, rewriteState(old.export, { organization: "o" }).state)!;
  }

  it.each([true, false])("is no second cluster, and is never dropped (the cluster has its own: %s)", async (hasOwn) => {
    const stack = await besideUnusedSecrets(hasOwn);
    expect(stack.secrets && nameOfUrn(stack.secrets.urn)).toBe(hasOwn ? "secrets-talos-secrets" : undefined);
    const { contract } = inheritanceOf(stack, settingsSchema.parse({ version: 1 }), []);
    expect(contract!.likely).toBe(hasOwn ? 12 : undefined);
    const carried = { secrets: { bundle: YAML.parse(secrets) } };
    const dropping = (dropped) => () => refuseUnfinishedEdit(stack, { resources: [], dropped }, "", carried as never);
    expect(dropping(otherSecretsOf(stack))).toThrow(/has to keep machine\.Secrets unused/);
    expect(dropping([stack.secrets])).not.toThrow();
  });
});

it("leaves to the program each address that was secret, and the address of a node whose endpoint is an Output", () => {
  const stack = migrated((old) => {
    resource(old, "Vm", "vm", { outputs: { publicIp: "192.0.2.2" } });
    old.apply("a", config, { node: ADDRESSES[0], endpoint: wrapSecret("192.0.2.1") });
    old.apply("b", config, { node: ADDRESSES[1], endpoint: "192.0.2.2" });
  });
  const nodes = {
    a: { role: "controlplane", address: ADDRESSES[0], endpoint: "192.0.2.1" },
    b: { role: "controlplane", address: ADDRESSES[1], endpoint: "192.0.2.2" },
  };
  const written = { endpoint: "https://api.hidden.example:6443", nodes };
  const document = new YAML.Document(written);
  const keys = leaveToCode(document, specOf(written), stack, new Outside(stack).tiesOf(ADDRESSES), ["hidden.example"]);
  const fromCode = { role: "controlplane", address: "from-code" };
  expect(document.toJS()).toEqual({ endpoint: "from-code", nodes: { a: fromCode, b: fromCode } });
  expect(keys).toContainEqual({ key: 'nodes["b"].address', value: ADDRESSES[1] });
  expect(keys).toContainEqual({ key: 'nodes["b"].endpoint', value: "publicIp of x:y:Vm vm" });
  expect(JSON.stringify(keys)).not.toMatch(/hidden\.example|192\.0\.2\.1/);
});

it.each([
  [["x:y:Vm", "x:y:Vm"], "keep", { onRemove: "delete" }],
  [["x:y:Vm", "time:index/sleep:Sleep"], "keep", { nodes: { n0: { onRemove: "delete" } } }],
  [["x:y:Vm", "x:y:Vm"], "reset", {}],
])("has the volumes checked of nodes that waited for %j, under onRemove: %s", (types, onRemove, added) => {
  const stack = migrated((old) =>
    ADDRESSES.forEach((node, index) =>
      old.apply(`n${index}`, config, { node }, { dependsOn: [old.add(types[index], `r${index}`, { id: "id" })] }),
    ),
  );
  const nodes = Object.fromEntries(ADDRESSES.map((address, index) => [`n${index}`, { role: "controlplane", address }]));
  const document = new YAML.Document({});
  markDeletedMachines(document, specOf({ nodes, onRemove }), new Outside(stack).tiesOf(ADDRESSES));
  expect(document.toJS()).toEqual(added);
});

it("finds a node that runs another schematic than the spec has, even though its config is right", async () => {
  const { state } = await referenceStack({ simulator: await simulate({ talosVersion: "v1.12.6" }) });
  const { cluster } = migratedStackIn(
    { directory: "/", stack: "dev" },
    rewriteState(state, { organization: "o" }).state,
  )!;
  const talosctl = await Talosctl.open();
  const check = (id: string) => {
    const planned = {
      name: "cp-1",
      talosVersion: "v1.12.6",
      installerImage: `factory.example/installer/${id}:v1.12.6`,
    };
    return checkNodes(talosctl, cluster, [planned as never], []);
  };
  expect(await check(SCHEMATIC_ID)).toMatchObject({ drift: [], renderings: [] });
  expect(await check("a".repeat(64))).toMatchObject({
    drift: [expect.stringMatching(/^cp-1 runs schematic/)],
    renderings: [],
  });
});

it("carries resets, modes, limits and the contract over, and knows what was secret", () => {
  const stack = migrated((old) => {
    const vm = resource(old, "Vm", "vm", { outputs: { password: wrapSecret("from-a-resource") } });
    const onDestroy = { reset: true };
    const configPatches = wrapSecret(["machine: { nodeAnnotations: { a: from-a-patch } }"]);
    old.apply("a", config, { node: "10.0.0.1", onDestroy, applyMode: "staged", configPatches });
    old.apply("b", config, { node: "10.0.0.2", onDestroy }, { retainOnDelete: true });
    old.apply("Not a name", config, { node: "10.0.0.3", onDestroy }, { deletedWith: vm.urn });
    old.apply("d", config, { node: "10.0.0.4", onDestroy }, { protect: true });
  });
  const probes = [{ deployment: "a/b" }];
  const { nodes, ...rest } = inheritanceOf(stack, settingsSchema.parse({ version: 1, maxRemovals: 3, probes }), [
    "from-config",
  ]);
  expect([...nodes!.values()]).toEqual([
    { name: "a", onRemove: "reset" },
    { name: "b" },
    { onRemove: "delete" },
    { name: "d" },
  ]);
  expect(rest).toMatchObject({
    gates: { rollout: { maxRemovals: 3, reboot: "stage" }, probes },
    contract: { likely: 12 },
    secrets: ["from-config", "from-a-patch", "from-a-resource"],
  });
});

it("has adopt carry a stack's resets, contract and credentials over", () => {
  const old = newState();
  old.secrets("secrets");
  old.apply("a", config, { node: "10.0.0.1", onDestroy: { reset: true } });
  old.apply("b", config, { node: "10.0.0.2" });
  old.kubeconfig("admin", { node: "10.0.0.1" });
  expect(sourceIn("dev", old.resources, [])).toMatchObject({
    inherited: { contract: { likely: 12, newest: 12 }, nodes: new Map([["10.0.0.1", { onRemove: "reset" }]]) },
    handedOut: { kubeconfig: old.credentials.kubeconfig },
  });
});

it("carries over the kubeconfig that getKubeconfig last gave, unless the program has changed its server", () => {
  let kubeconfig = "";
  const { handedOut } = migrated((old) => {
    ({ kubeconfig } = old.credentials);
    old.provider("kubernetes", "tunnel", { kubeconfig: wrapSecret(kubeconfig.replace("10.0.0.10", "localhost")) });
    old.root.outputs = { kubeconfig: wrapSecret(kubeconfig) };
  });
  expect(carriedCredentials(YAML.parse(secrets), "lab", ENDPOINT, handedOut).kubeconfig).toBe(kubeconfig);
});

it("finds user data in each encoding, unless ignoreChanges covers it", () => {
  const old = newState();
  const forms = {
    plain: config,
    base64: btoa(config),
    gzip: gzipSync(config).toString("base64"),
    other: "#cloud-config",
  };
  for (const [name, userData] of Object.entries(forms))
    resource(old, "Vm", name, { inputs: { userData: wrapSecret(userData) } });
  const inputs = { metadata: { "user-data": config } };
  resource(old, "Vm", "covered", { inputs, ignoreChanges: ['metadata["user-data"]'] });
  resource(old, "Vm", "beside", { inputs, ignoreChanges: ["metadata.other"] });
  const lines = unignoredUserData(old.resources, YAML.parse(secrets));
  expect(lines.map((line) => line.split(" ")[1])).toEqual(["plain", "base64", "gzip", "beside"]);
  expect(lines.at(-1)).toBe(`${describeUrn(old.resources.at(-1)!.urn)} needs ignoreChanges: ["metadata"]`);
});

it("reads the defaults of a newer provider from the stack", () => {
  const old = newState("0.8.2");
  old.secrets("secrets", {}, "v1.12");
  old.apply("a", config.replaceAll("v1.35.0", "v1.35.4"), { node: "10.0.0.1" });
  expect(defaultsInState(old.export)).toMatchObject({
    provider: "0.8.2",
    contract: "v1.12",
    kubernetesVersion: "v1.35.4",
    installerImage: "ghcr.io/siderolabs/installer:v1.12.0",
  });
});
