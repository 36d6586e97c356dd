import { X509Certificate } from "node:crypto";
import { describe, expect, it } from "vitest";
import YAML from "yaml";
import { kubernetesAccess, requireRolesEnforced, talosAccess } from "../../../src/runtime/features/colleague-access";
import { parseAddresses } from "../../../src/runtime/features/discover";
import { fromBase64 } from "../../../src/runtime/talos/pki/certificate";
import { KubernetesApi } from "../../../src/runtime/tools/kubernetes/api";
import { cli, scratchFolder } from "../../project/projects";
import { simulate, talosctlOn } from "../../simulator";
import { describeEachTalosctl, useTalosctl } from "../../toolchain";
import { runningCluster } from "../running-cluster";

describeEachTalosctl("discover", (tool) => {
  it("shows what each machine is, and dials no other", async () => {
    const disks = [
      { path: "/dev/nvme0n1", transport: "nvme", serial: "S4E\u001b[2J" },
      { path: "/dev/sr0", cdrom: true },
    ];
    const sim = await simulate({ workers: 2, talosVersion: tool.version, nodes: { "cp-1": { disks } } });
    const [asked, down] = sim.nodes;
    down!.powerOff();
    const options = { cwd: scratchFolder(), env: { TALOS_STACK_TALOSCTL: tool.path } };
    const { code, stdout } = await cli(["discover", asked!.address, down!.address, "--json"], options);

    expect({ code, ...JSON.parse(stdout) }).toMatchObject({
      code: 1,
      machines: [
        {
          ...{ state: "maintenance", fingerprint: asked!.fingerprint, talosVersion: tool.version, platform: "metal" },
          disks: [{ path: "/dev/nvme0n1", serial: "S4E [2J" }],
          links: [{ name: "eth0", up: true }],
        },
        { address: down!.address, state: "unreachable" },
      ],
    });
    expect(new Set(sim.journal.of("contact").map(({ node }) => node))).toEqual(new Set(["cp-1"]));
    expect(await cli(["discover", asked!.address], options)).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(
        /Talos v.*, metal\n {2}fingerprint .*=\n {2}DISK .*\n {2}\/dev\/nvme0n1 [^]*eth0 .* up\n$/,
      ),
    });
  });
});

it.each(["127.0.0.0/30", "127.0.0.1-9", "", "--help", "127.0.0.1:99999"])("discover refuses the address %j", (text) => {
  expect(() => parseAddresses([text])).toThrow(/not an IP address/);
});

describe("credentials for a colleague", () => {
  useTalosctl();

  it("have the names and the lifetime that were asked for, and no more rights", async () => {
    const { sim, cluster } = await runningCluster();
    const user = 'ci: "a" #1';
    const { text } = kubernetesAccess({ user, group: ["dev", " on call "], ttl: "1d12h" })(cluster);
    const { users, "current-context": context } = YAML.parse(text);
    const certificate = new X509Certificate(fromBase64(users[0].user["client-certificate-data"]));
    expect(certificate.toLegacyObject().subject).toEqual({ O: ["dev", "on call"], CN: user });
    expect((Date.parse(certificate.validTo) - Date.now()) / 3_600_000).toBeCloseTo(36, 1);
    expect(context).toBe(`${user}@lab`);
    await KubernetesApi.fromKubeconfig(text).requireReady();
    expect(kubernetesAccess({ user: "admin" })(cluster).summary).not.toContain("system:masters");

    const talosconfig = talosAccess({ role: ["OS:Reader"] })(cluster).text;
    expect(YAML.parse(talosconfig).context).toBe("lab-reader");
    const run = (...args: string[]) => talosctlOn(sim.node("cp-1"), args, { talosconfig });
    expect(await run("version")).toMatchObject({ code: 0 });
    expect(await run("get", "machineconfig")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("not authorized"),
    });
  });

  it("get no Talos role while a node would ignore it", async () => {
    const node = (name: string, config: string, version?: string) => ({
      ...{ route: { name }, talos: version && { version } },
      render: async () => config,
    });
    const nodes = [
      node("on", "machine: { features: { rbac: true } }", "v1.11.5"),
      node("unset", "machine: {}", "v1.11.5"),
      node("new", "machine: {}", "v1.12.0"),
      node("unknown", "machine: { features: { rbac: false } }"),
      node("known-by-config", "machine: {}\n---\nkind: HostnameConfig\nauto: stable"),
    ];
    await expect(requireRolesEnforced({ nodes }, ["os:reader"])).rejects.toThrow(
      /config of unset(,| and) unknown does/,
    );
    await requireRolesEnforced({ nodes }, ["OS:Admin"]);
  });

  it.each([
    [() => kubernetesAccess({ group: ["dev"] }), /needs --user/],
    [() => kubernetesAccess({ user: "" }), /--user cannot be/],
    [() => kubernetesAccess({ user: "a", group: ["b\nc"] }), /--group cannot be/],
    [() => talosAccess({ role: ["reader"] }), /os:reader/],
    ...["8", "", "-1h", "0s", "366d"].map((ttl) => [() => talosAccess({ ttl }), /--ttl cannot be/] as const),
  ])("refuse bad input before the stack is read (%#)", (attempt, words) => expect(attempt).toThrow(words));
});
