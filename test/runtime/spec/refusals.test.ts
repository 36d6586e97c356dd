import { describe, expect, it } from "vitest";
import { check, CP, doc, dotted, file, FQDN, known, matching, runnable, worker } from "./checked-project";
import type { Project } from "./checked-project";

const NO_KUBELET = `${doc("KubeletConfig", "$patch: delete")}---\nmachine: { kubelet: { extraArgs: { v: "2" } } }`;
const MOUNT = "machine:\n  kubelet:\n    extraMounts: [{ destination: /var/a, type: bind, source: /var/a }]\n";

describe("a config that talosctl calls valid is refused, until the advice is followed or the phrase is given", () => {
  it.each(
    runnable<[string, Project, RegExp, Project]>([
      [
        "a kubelet with no version",
        { minor: 14, patch: NO_KUBELET },
        /a.yaml:3 cp-1: .*kubelet image.*Set machine.kubelet.image to ghcr.io\/siderolabs\/kubelet:v1.33.2/,
        { files: { "patches/all/b.yaml": "machine: { kubelet: { image: ghcr.io/siderolabs/kubelet:v1.33.2 } }" } },
      ],
      [
        "a replaced token",
        { patch: "machine:\n  token: abcdef.0123456789abcdef" },
        /^(?!.*abcdef).*a.yaml:2 .*replaces the machine token/,
        { patch: "" },
      ],
      [
        "a file created outside /var",
        { patch: file("op: create, path: /data/keep") },
        /a.yaml:1 .*\/data\/keep.*below \/var/,
        { patch: file("op: create, path: /var/data/keep") },
      ],
      [
        "IPv6 services first on IPv4 nodes",
        { top: 'podSubnets: ["fd00:1::/56", 10.244.0.0/16]\nserviceSubnets: ["fd00:2::/108", 10.96.0.0/12]' },
        /starts with fd00:2::\/108.*Put an IPv4 subnet first/,
        { top: 'podSubnets: [10.244.0.0/16, "fd00:1::/56"]\nserviceSubnets: [10.96.0.0/12, "fd00:2::/108"]' },
      ],
      [
        "names with one first label",
        { nodes: [CP, ...dotted("worker")], only: "a.dc2" },
        /a.dc2, a.dc1: .*same Node a, .*hostname: a-dc1\./,
        { nodes: [CP, dotted("worker")[0].replace("role", "hostname: a-dc1, role"), dotted("worker")[1]] },
      ],
      [
        "a placeholder as a time server",
        { patch: 'machine: { time: { servers: ["{{ .Node.Host }}"] } }', contract: 11 },
        /a.yaml:1 .*\{\{ .Node.Host \}\}.*\.yaml\.tpl.*vars/,
        { patch: "machine: { time: { servers: [time.example] } }" },
      ],
      [
        "an installer that is not published",
        { minor: 14, top: "installerImage: ghcr.io/siderolabs/installer" },
        /installer:v1.14.2 is not published.*Remove installerImage/,
        { top: "" },
      ],
      [
        "an etcd that Talos cannot start",
        { minor: 14, patch: "cluster: { etcd: { image: registry.k8s.io/etcd:v3.5.26 } }" },
        /a.yaml:1 .*pins etcd v3.5.26/,
        { minor: 13 },
      ],
      [
        "a volume with a TPM's key",
        { patch: doc("VolumeConfig", "name: STATE\nencryption: { provider: luks2, keys: [{ slot: 0, tpm: {} }] }") },
        /Set image.secureBoot/,
        { top: "image: { secureBoot: true }" },
      ],
      [
        "a merge tool's backup",
        { files: { "patches/all/a_BACKUP_4711.yaml": "machine: { sysctls: { a: b } }" } },
        /a_BACKUP_4711.yaml is named like a merge tool's backup/,
        { files: {} },
      ],
    ]),
  )("%s", async (_name, project, expected, followed) => {
    const { problems } = await check(project);
    expect(problems).toEqual(matching([expected]));
    const phrase = /add (".*") to confirm/.exec(problems[0])[1];
    expect((await check({ ...project, top: `${project.top ?? ""}\nconfirm: [${phrase}]` })).problems).toEqual([]);
    expect(await check({ ...project, ...followed })).toMatchObject({ problems: [], warnings: [] });
  });
});

describe("refused", () => {
  it.each(
    runnable<[string, Project, RegExp[]]>([
      [
        "lost images",
        { patch: "machine: { install: { image: { $patch: delete } } }\ncluster: { scheduler: { $patch: delete } }" },
        [/a.yaml:2 .*cluster.scheduler.image/, /a.yaml:1 .*installer image/],
      ],
      [
        "what fails on the node",
        {
          patch: `${file("path: /var/a")}\ncluster:\n  etcd: { extraArgs: { data-dir: /var/b } }\n  apiServer: { extraArgs: { etcd-servers: x } }`,
        },
        [/:1 .*op is not create/, /:4 .*--etcd-servers/, /:3 .*--data-dir/],
      ],
      ["an init node", { patch: "machine: { type: init }" }, [/founds an etcd cluster/]],
      [
        "subnets that are too large, too small or of one family",
        { top: "podSubnets: [10.244.0.0/25]\nserviceSubnets: [10.96.0.0/30, 11.0.0.0/8]" },
        [
          /two subnets of one IP family/,
          /10.96.0.0\/30: it is too small/,
          /11.0.0.0\/8: it is too large/,
          /a \/24 for each/,
        ],
      ],
      [
        "subnets from a patch",
        { patch: 'cluster: { network: { serviceSubnets: ["fd00:2::/108"] } }' },
        [/a.yaml:1 .*own address is IPv4/],
      ],
      ["control planes with one etcd name", { nodes: dotted("controlplane"), patch: FQDN }, [/same etcd member a,/]],
      [
        "one hostname for all, even the first node's own",
        {
          contract: 11,
          nodes: [CP, worker(1), worker(2)],
          files: { "patches/worker/a.yaml": "machine: { network: { hostname: w-1 } }" },
        },
        [/worker\/a.yaml:1 w-1, w-2: .*same Node w-1\. Take the hostname out/],
      ],
      [
        "a kind that the nodes do not know",
        { minor: 11, patch: doc("ResolverConfig", "nameservers: [{ address: 192.0.2.53 }]") },
        [/v1.11.2 refuses.*ResolverConfig/],
      ],
      [
        "placeholders in credentials",
        {
          patch: `machine:\n  env: { TOKEN: $CI_TOKEN }\n---\n${doc("ExtensionServiceConfig", 'name: a\nenvironment: ["KEY=${KEY:-hunter2}"]')}`,
        },
        [/:2 machine.env.TOKEN holds/, /^(?!.*hunter2).*:7 .*\$\{KEY\}/],
      ],
      [
        "placeholders that talosctl cannot decode, with no phrase",
        {
          patch: doc("HostnameConfig", "hostname: {{ .Host }}"),
          files: { "patches/all/b.yaml": doc("LinkConfig", "name: eth0\naddresses:\n  - address: ${IP}/24") },
        },
        [/a.yaml:3 .*\{\{ .Host \}\}.*in the spec\.$/, /b.yaml:5 .*\$\{IP\}.*its own patch\.$/],
      ],
      [
        "a placeholder as a key",
        { patch: 'machine: { registries: { mirrors: { "${B}": { skipFallback: true } } } }' },
        [/\$\{B\}/],
      ],
      [
        "a no-break space",
        { patch: "machine:\n  sysctls:\n    a:\u00a0b\n" },
        [/a.yaml:3 .*no-break/, /cannot (construct|unmarshal)/],
      ],
      [
        "a reference to a vault, with advice that suits its place",
        {
          patch: `machine:\n  token: op://a/b/c\n  install: { image: "\${IMAGE}" }\n  env: { KEY: "ref+vault://a/b" }`,
        },
        [
          /:2 .*Take it out of the patch.*secrets import\.$/,
          /:3 .*Take it out of the patch. Set talosVersion.*spec\.$/,
          /:4 .*Write the value itself, and encrypt the patch/,
        ],
      ],
      [
        "other tools' files",
        {
          patch: "kind: Cluster\nname: lab\n",
          files: {
            "patches/all/b.yaml": "metadata: { type: ConfigPatches.omni.sidero.dev }\nspec: { data: a }\n",
            "patches/all/c.yaml": "customization: { extraKernelArgs: [a] }\n",
            "patches/all/d.yaml": "clusterName: lab\nnodes: []\n",
          },
        },
        [/Omni cluster template/, /Omni resource.*spec.data/, /schematic.*under image/, /talhelper.*adopt/],
      ],
      [
        "a delete for all nodes of what only control planes have",
        { nodes: [CP, worker(1)], patch: "cluster:\n  apiServer:\n    admissionControl:\n      $patch: delete\n" },
        [/a.yaml:4 .*only control planes have.*Move it to patches\/controlplane\/\.$/],
      ],
      [
        "the same in a document",
        {
          minor: 14,
          nodes: [CP, worker(1)],
          patch: doc(
            "KubeNodeConfig",
            "labels: { node.kubernetes.io/exclude-from-external-load-balancers: { $patch: delete } }",
          ),
        },
        [/a.yaml:3 .*Move it to patches\/controlplane\/\.$/],
      ],
      [
        "a delete of what no node has",
        { nodes: [worker(1), CP], patch: "machine: { sysctls: { a: { $patch: delete } } }" },
        [/Remove this \$patch: delete/],
      ],
      ["a tag", { patch: "machine: { env: { A: !ENV hunter2 } }" }, [/^(?!.*hunter2).*YAML tag/]],
      ["a Kubernetes manifest", { patch: "apiVersion: v1\nkind: Secret\n" }, [/Kubernetes manifest.*inlineManifests/]],
    ]),
  )("%s", async (_name, project, expected) => {
    expect((await check(project)).problems).toEqual(matching(expected));
  });

  it("$$patch, until it has one dollar sign", async () => {
    const patch = "cluster:\n  apiServer:\n    admissionControl:\n      $$patch: delete\n";
    expect((await check({ patch })).problems).toEqual(matching([/a.yaml:4 \$\$patch is how talhelper/]));
    const { problems, rendered } = await check({ patch: patch.replace("$$", "$") });
    expect([problems, rendered.get("cp-1").config.valueAt("cluster.apiServer.admissionControl")]).toEqual([
      [],
      undefined,
    ]);
  });

  it.skipIf(known < 14)("older patches, in one message that offers the older contract only if that works", async () => {
    const files = {
      "patches/all/b.yaml": "machine: { install: { wipe: true } }\ncluster: { proxy: { disabled: true } }",
    };
    const project = { minor: 14, patch: MOUNT, files };
    expect((await check(project)).problems).toEqual(
      matching([/a.yaml:2[^]*b.yaml:1[^]*upgrade-contract v1.14 FILE.*set contract: v1.13/]),
    );
    expect((await check({ ...project, contract: 13 })).problems).toEqual([]);
    const mixed = {
      minor: 14,
      patch: MOUNT,
      files: { "patches/all/b.yaml": doc("KubeProxyConfig", "enabled: false") },
    };
    expect((await check(mixed)).problems).toEqual(matching([/^(?!.*v1.13).*KubeletConfig has no extraMounts/]));
  });
});
