import { existsSync } from "node:fs";
import { describe, expect, it } from "vitest";
import YAML from "yaml";
import { readPage } from "../docs/manual";
import { provision, simulate } from "../simulator";
import { MachineConfig } from "../simulator/machine-config";
import { linkModules, Project, secretsOf, succeeds, workspaceForTest } from "../support";
import { writeFiles } from "../support/checkout";
import { importState, referenceStack } from "../support/pulumiverse-state";

const QUICK = ["--no-install", "--no-git"];

describe("adopt", () => {
  it("takes over a hand-made cluster from its talosconfig, and the first up sends nothing", async () => {
    const sim = await simulate({ workers: 1, talosVersion: "v1.12.6" });
    const password = "a-registry-password-0123456789";
    const { talosconfig } = await provision(sim, {
      patches: () => [
        { machine: { registries: { config: { "registry.example": { auth: { username: "ci", password } } } } } },
        {
          machine: {
            files: [{ path: "/var/motd", op: "create", permissions: 0o644, content: "" }],
            time: { bootTimeout: "2m" },
          },
        },
      ],
    });
    // As someone typed it. To talosctl's spelling, the file's mode would look like a change that needs a reboot.
    const typed = sim.node("cp-1");
    typed.config = typed.persistentConfig = new MachineConfig(
      typed.config!.text.replace("0o644", "0644").replace("2m0s", "2m"),
    );
    const workspace = workspaceForTest({ watchProcesses: true });
    const adopt = (env = {}) =>
      workspace.generator(["adopt", "lab", "--talosconfig", "-", ...QUICK], { stdin: talosconfig, env });
    const journal = sim.journal.fromNow();

    const unsealed = await adopt();
    expect(unsealed).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/auth\.password.*TALOS_STACK_PASSPHRASE/),
    });
    workspace.env.TALOS_STACK_PASSPHRASE = "words for the patches";
    const keyless = await adopt({ PULUMI_CONFIG_PASSPHRASE: undefined });
    expect(keyless).toMatchObject({ code: 2, stderr: expect.stringContaining("No passphrase is set") });
    expect(existsSync(workspace.path("lab"))).toBe(false);

    const { stderr } = await succeeds(adopt());
    expect(stderr).toContain("patches/all/30-credentials.yaml.age holds");
    const project = new Project(workspace, workspace.path("lab"));
    linkModules(project.directory);
    expect(await project.talosStack(["diff"])).toMatchObject({ code: 0 });
    expect(await project.talosStack(["backup"])).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("no node yet"),
    });
    const { stdout } = await project.up();
    expect(stdout).not.toMatch(/cluster-(bootstrap|secrets|upgrade) +(creat|updat|replac)/);
    expect(journal.changes()).toEqual([]);
    expect(await project.preview()).toEqual([]);

    project.write({ "patches/worker/40-sysctl.yaml": 'machine: { sysctls: { vm.swappiness: "10" } }' });
    await project.up();
    expect(journal.changes()).toEqual(["apply w-1"]);

    // The project outlives its state: a new stack is refused, until it is given the real secrets.
    await project.initStack("anew");
    expect(await project.tryUp()).toMatchObject({ stdout: expect.stringContaining("talos-stack secrets import") });
    await succeeds(project.talosStack(["secrets", "import", "-", "--yes"], { stdin: talosconfig }));
    await project.up();
    expect(journal.changes()).toEqual(["apply w-1"]);
    expect(workspace.leaks([...secretsOf(sim), password])).toEqual([]);
  });

  it("keeps talhelper's patches, and writes a project that matches the nodes and shows no secret", async () => {
    const sim = await simulate({ workers: 1, talosVersion: "v1.12.6" });
    const password = "a-registry-password-0123456789";
    const containerd = `# Spegel needs the unpacked layers.
machine:
  files:
    - { op: create, path: /etc/cri/conf.d/20-customization.part, permissions: 0o644, content: "discard = false" }
`;
    const login = `# Docker Hub limits anonymous pulls.
machine: { registries: { config: { docker.io: { auth: { username: ci, password: "\${HUB}" } } } } }
`;
    const { talosconfig } = await provision(sim, {
      patches: () => [containerd, login.replace("${HUB}", password)].map((text) => YAML.parse(text)),
    });
    const workspace = workspaceForTest();
    const nodes = sim.nodes.map(({ name, address }) => ({ hostname: name, ipAddress: address }));
    const patches = ["containerd", "login", "unsent"].map((name) => `@./patches/global/${name}.yaml`);
    writeFiles(workspace.path("talos"), {
      "talconfig.yaml": YAML.stringify({ clusterName: "lab", nodes, patches }),
      "patches/global/containerd.yaml": containerd,
      "patches/global/login.yaml": login,
      "patches/global/unsent.yaml": 'machine: { sysctls: { vm.swappiness: "10" } }',
    });
    workspace.env.TALOS_STACK_PASSPHRASE = "words for the patches";
    const adopt = (env = {}) =>
      workspace.generator(["adopt", "lab", "--talosconfig", "-", "--keep", "talos/talconfig.yaml", ...QUICK], {
        stdin: talosconfig,
        env,
      });
    const journal = sim.journal.fromNow();

    expect(await adopt()).toMatchObject({ code: 2, stderr: expect.stringContaining("uses HUB") });
    const { stderr } = await succeeds(adopt({ HUB: password }));
    expect(stderr).toMatch(/^note: patches\/global\/unsent\.yaml was never applied to cp-1, w-1/m);
    const project = new Project(workspace, workspace.path("lab"));
    linkModules(project.directory);
    expect(YAML.parse(project.read("cluster.yaml"))).toMatchObject({
      patches: { all: ["patches/global/containerd.yaml", "patches/global/login.yaml.tpl"] },
      vars: "vars.yaml.age",
    });
    expect(project.read("patches/global/containerd.yaml")).toBe(containerd);
    expect(project.read("patches/global/login.yaml.tpl")).toBe(login);
    await succeeds(project.talosStack(["validate"]));
    await succeeds(project.talosStack(["diff"]));
    expect(journal.changes()).toEqual([]);
    expect(workspace.leaks([...secretsOf(sim), password])).toEqual([]);
  });

  it("takes over from a stack on the old provider, whose release steps run no delete, and is tied to it as the guide says", async () => {
    const sim = await simulate({ workers: 1, talosVersion: "v1.12.6" });
    const workspace = workspaceForTest();
    const reference = await referenceStack({ simulator: sim, clientDays: -1 });
    const old = await workspace.project("lab", reference.files);
    await importState(old, reference.state);
    const journal = sim.journal.fromNow();

    const flags = ["--from-stack", "dev", "--source", old.directory, "--stack", "dev", ...QUICK];
    const planned = await succeeds(workspace.generator(["adopt", "new", ...flags, "--dry-run"]));
    expect(planned.stdout).toMatch(/^contract: v1\.12$[^]*^create +RELEASE-OLD-STACK\.md$/m);
    expect(existsSync(workspace.path("new"))).toBe(false);
    const taken = await workspace.generator(["adopt", "new", ...flags, "--project-name", "lab"]);
    expect(taken).toMatchObject({ code: 2, stderr: expect.stringContaining("already has a stack dev") });
    await succeeds(workspace.generator(["adopt", "new", ...flags]));
    const project = new Project(workspace, workspace.path("new"));
    linkModules(project.directory);
    await project.up();
    expect(YAML.parse(project.read("cluster.yaml")).onRemove).toBe("reset");
    expect(YAML.parse((await project.outputs()).talosconfig).contexts.lab.ca).toBe(
      YAML.parse(reference.secrets).certs.os.crt,
    );

    const page = project.read("RELEASE-OLD-STACK.md");
    const [copy, protect, ...afterEdit] = [...page.matchAll(/```sh\n([^`]*)```/g)].map(([, script]) => script);
    const sh = (script) => succeeds(old.run("sh", ["-ec", script]));
    await sh(`${copy}${protect}`);
    const [child] = /urn:\S*::after-bootstrap/.exec(page)!;
    const guide = readPage("docs/other-languages.md");
    await sh(/^pulumi stack output .*/m.exec(guide)![0].replace("../lab --stack prod", "../new --stack dev"));
    const nodes = Object.entries<{ address: string }>(YAML.parse(project.read("cluster.yaml")).nodes);
    const machines = Object.fromEntries(nodes.map(([name, { address }]) => [name, { address, id: `vm-${name}` }]));
    const byOldNames = Object.fromEntries(sim.nodes.map(({ name, address }) => [name, { address, id: name }]));
    old.write({
      "index.ts": `import { local } from "@pulumi/command";
        import { Config } from "@pulumi/pulumi";
        export const machines = ${JSON.stringify(machines)};
        export const byOldNames = ${JSON.stringify(byOldNames)};
        const kubeconfig = new Config().requireSecret("kubeconfig");
        new local.Command("kubernetes", { stdin: kubeconfig, triggers: [kubeconfig] });
        const ignoreChanges = ["stdin", "triggers"];
        new local.Command("user-data", {}, { ignoreChanges });
        new local.Command("after-bootstrap", {}, { ignoreChanges, aliases: [${JSON.stringify(child)}] });`,
    });
    await sh(afterEdit.join("").replace("pulumi up", "pulumi up --yes --skip-preview"));

    const left = (await old.exportState()).deployment.resources.map(({ urn }) => urn.split("::").slice(2).join(" "));
    expect(left.filter((name) => name.includes("talos"))).toEqual([]);
    expect(left.filter((name) => name.startsWith("command:"))).toHaveLength(3);
    expect((await old.exportState()).deployment.resources.find(({ urn }) => urn.endsWith("::kubernetes")).id).toBe(
      "kubernetes",
    );

    project.editSpec((spec) =>
      Object.values<{ address: string }>(spec.nodes).forEach((node) => (node.address = "from-code")),
    );
    const program = /```ts\n([^]*?)```/.exec(guide)![1].replace("infra/prod", "lab/dev");
    const mistakes = {
      byOldNames: `nodes.${nodes[0][0]}.address is an Output that has no value.`,
      forgotten: "Required output 'forgotten' does not exist",
    };
    // Node can loop while it prints an error that was thrown in an apply. A small heap ends that soon.
    const env = { NODE_OPTIONS: `${workspace.env.NODE_OPTIONS} --max-old-space-size=512` };
    for (const [output, message] of Object.entries(mistakes)) {
      project.write({ "index.ts": program.replace('"machines"', `"${output}"`) });
      expect(await project.pulumi(["preview"], { env })).toMatchObject({
        stdout: expect.stringContaining(message),
      });
    }
    project.write({ "index.ts": program });
    await project.up();
    expect((await project.outputs()).kubeconfig).toBe(reference.outputs.kubeconfig);
    expect(journal.changes()).toEqual([]);
  });
});
