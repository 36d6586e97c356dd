import { describe, expect, it, vi } from "vitest";
import { check, CP, doc, dotted, file, FQDN, known, matching, runnable, talosctl, worker } from "./checked-project";
import type { Project } from "./checked-project";

describe("a warning names both sides", () => {
  const OWN = [
    CP,
    worker(1, "installDisk: /dev/vda, labels: { zone: b }"),
    worker(2, "installDisk: /dev/nvme0n1, labels: { zone: a }"),
  ];
  it.each(
    runnable<[string, Project, RegExp[]]>([
      [
        "of a node's keys, also where nodes share a rendering",
        {
          nodes: OWN,
          files: { "patches/worker/a.yaml": "machine:\n  install: { disk: /dev/vda }\n  nodeLabels: { zone: b }" },
        },
        [/a.yaml:2: w-2: installDisk .*\/dev\/nvme0n1.*\/dev\/vda/, /a.yaml:3: w-2: labels.zone .* a, .* b\./],
      ],
      [
        "of the cluster's keys",
        {
          top: `vip: { address: 192.0.2.10, link: eth0 }\nextraSANs: [api.example]\ncni: cilium
releases: [{ chart: "oci://r.example/cilium", version: 1.18.0, namespace: kube-system }]`,
          patch: `machine: { certSANs: { $patch: delete } }
cluster:
  clusterName: other
  controlPlane: { endpoint: "https://other.example:6443" }
  network: { podSubnets: [10.1.0.0/16], cni: { name: flannel } }
  proxy: { disabled: false }
  allowSchedulingOnControlPlanes: true
---\n${doc("Layer2VIPConfig", "name: 192.0.2.10\nlink: eth1")}---\n${doc("HostnameConfig", "hostname: one")}`,
        },
        [
          ...[
            /:3: .*name .*lab.*other/,
            /:4: .*endpoint .*192.0.2.10.*other.example/,
            /:5: .*10.244.0.0\/16.*10.1.0.0/,
          ],
          ...[/hostname .*cp-1.*one/, /:1: .*api.example.*removes/, /on eth0.*on eth1/, /:5: .*cilium.*flannel/],
          ...[/:6: .*without kube-proxy.*with kube-proxy/, /:7: .*false.*true/, /two CNIs/, /Cilium.*SYS_MODULE/],
        ],
      ],
      [
        "in documents",
        {
          minor: 14,
          nodes: [
            'cp-1: { role: controlplane, address: 192.0.2.11, installDisk: /dev/vdb, taints: { a: "b:NoSchedule" } }',
          ],
          patch: [
            doc("UnattendedInstallConfig", "provisioning: { diskSelector: { match: disk.size > 100u * GB } }"),
            doc("KubeNodeConfig", "taints: { a: { $patch: delete } }"),
            doc("KubeFlannelCNIConfig", "$patch: delete"),
          ].join("---\n"),
        },
        [/:3: .*\/dev\/vdb.*selector/, /:7: .*taints.a .*removes/, /:11: .*flannel.*none/],
      ],
      [
        "of a JSON patch",
        { contract: 11, patch: "- op: replace\n  path: /machine/install/disk\n  value: /dev/vdb" },
        [/a.yaml:3: .*\/dev\/sda.*\/dev\/vdb/],
      ],
      [
        "of a static address",
        { patch: doc("LinkConfig", "name: eth0\naddresses: [{ address: 198.51.100.11/24 }]") },
        [/a.yaml:4: cp-1: .*198.51.100.11\/24.*192.0.2.11/],
      ],
      [
        "of a mode in decimal, and of a manifest that does not parse",
        {
          patch: `${file("op: create, path: /var/a").replace("0o", "")}\ncluster: { inlineManifests: [{ name: m, contents: "a: b: c" }] }`,
        },
        [/:1: .*644 in decimal.*Write 0o644/, /:2: .*Line 1 of the manifest m/],
      ],
    ]),
  )("%s", async (_name, project, expected) => {
    expect(await check(project)).toMatchObject({ problems: [], warnings: matching(expected) });
  });

  it.skipIf(known < 14)("and talosctl's own are shown", async () => {
    expect((await check({ patch: file("op: create, path: /var/a") })).said).toEqual(
      matching([/machine.files is deprecated/]),
    );
  });
});

describe("what works is left alone", () => {
  it.each<[string, Project]>([
    [
      "variables in files, manifests, pods and the config URL",
      {
        contract: 11,
        patch: `machine:
  files:
    - { op: create, path: /etc/cri/conf.d/20-customization.part, permissions: 0o644, content: "\${A} {{ b }}" }
    - { op: overwrite, path: /etc/nfsmount.conf, permissions: 0o644, content: x }
  install: { extraKernelArgs: ["talos.config=https://a.example/?u=\${uuid}"], diskSelector: { size: ">= 1TB" } }
  pods: [{ apiVersion: v1, kind: Pod, metadata: { name: a }, spec: { containers: [{ env: [{ value: "\${A}" }] }] } }]
  env: { A: "\${A}" }
cluster: { inlineManifests: [{ name: a, contents: "a: '{{ $labels.job }}'" }] }`,
        files: { "patches/all/b.yaml": "machine: { env: { A: filled } }" },
      },
    ],
    ["workers that register with their domain", { nodes: [CP, ...dotted("worker")], patch: FQDN }],
    [
      "IPv6 first on a node with such an address, and a second network beside DHCP",
      {
        contract: 11,
        top: 'podSubnets: ["fd00:1::/56"]\nserviceSubnets: ["fd00:2::/108"]',
        patch:
          'machine: { network: { interfaces: [{ interface: eth0, dhcp: true }, { interface: eth1, addresses: [10.9.0.1/24, "2001:db8::1/64"] }] } }',
      },
    ],
  ])("%s", async (_name, project) => {
    expect(await check(project)).toMatchObject({ problems: [], warnings: [] });
  });
});

it("gives an inline patch the same values by every route", async () => {
  const patch = `{ machine: { files: [{ op: create, path: /var/a, content: x, permissions: 0644 }],
      kubelet: { extraArgs: { v: 010, w: 0x1F, x: 1e3, z: True }, registerWithFQDN: yes, extraConfig: { maxPods: 1_10 } },
      nodeAnnotations: { rev: &rev 1.10, serial: 0012345, 010: on, id: 12345678901234567890, text: "010" } } }`;
  const nodes = [
    `cp-1: &first\n    role: controlplane\n    address: 192.0.2.11\n    patches:\n     - ${patch}`,
    "cp-2: { <<: *first, address: 192.0.2.12 }",
    `cp-3:\n    role: controlplane\n    address: 192.0.2.13\n    patches:\n     - ${patch.replace("&rev 1.10", "*rev ")}`,
  ];
  const { rendered, problems } = await check({ nodes });
  const [direct, ...others] = ["cp-1", "cp-2", "cp-3"].map((name) => ({
    ...(rendered.get(name).config.tree.machine as object),
    install: undefined,
  }));
  expect([problems, direct]).toMatchObject([[], { files: [{ permissions: 0o644 }], nodeAnnotations: { rev: "1.10" } }]);
  expect(others).toEqual([direct, direct]);
});

it("puts the VIP under the VLAN that a patch declares, with DHCP only if that has no address", async () => {
  const interfacesWith = async (vlan) => {
    const patch = `machine: { network: { interfaces: [{ interface: eth0, vlans: [{ vlanId: 20, ${vlan} }] }] } }`;
    const { rendered, problems, warnings } = await check({
      contract: 11,
      top: "vip: { address: 192.0.2.10, link: eth0.20 }",
      patch,
    });
    expect([...problems, ...warnings]).toEqual([]);
    return rendered.get("cp-1").config.valueAt("machine.network.interfaces");
  };
  const under = (vlan) => [
    { interface: "eth0", vlans: [{ vlanId: 20, routes: [], vip: { ip: "192.0.2.10" }, ...vlan }] },
  ];
  expect(await interfacesWith("addresses: [192.0.2.11/24]")).toEqual(under({ addresses: ["192.0.2.11/24"] }));
  expect(await interfacesWith("mtu: 1400")).toMatchObject(under({ dhcp: true }));
});

it("starts talosctl as often for 200 nodes that share an inline patch as for 2", async () => {
  const callsFor = async (count) => {
    const nodes = Array.from({ length: count }, (_, n) =>
      n === 0
        ? "w-0: &w { role: worker, address: 192.0.2.20, labels: { rack: r0 }, patches: [{ machine: { sysctls: { a: b } } }] }"
        : worker(n, `<<: *w, labels: { rack: r${n} }, installDisk: /dev/disk/by-id/d${n}`),
    );
    const call = vi.spyOn(talosctl, "call");
    expect(await check({ nodes: [CP, ...nodes] })).toMatchObject({ problems: [], warnings: [] });
    const calls = call.mock.calls.length;
    call.mockRestore();
    return calls;
  };
  expect(await callsFor(200)).toBe(await callsFor(2));
});

it("lets an adopted node keep the installer that its config named, and no other patch name one", async () => {
  const patch = "machine: { install: { image: ghcr.io/siderolabs/installer:v1.10.3 } }";
  expect(await check({ files: { "patches/node/cp-1/90-installer.yaml": patch } })).toMatchObject({
    problems: [],
    warnings: matching([/A reinstall would use .*v1.10.3.*Delete 90-installer.yaml/]),
  });
  expect((await check({ patch })).problems).toEqual(matching([/a.yaml.*changes the installer image/]));
});
