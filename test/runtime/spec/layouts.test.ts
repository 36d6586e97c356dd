// Every guard, given the same mistake in the layouts of contracts 1.13 and 1.14.
import { describe, expect, it } from "vitest";
import { checkEdits } from "../../../src/runtime/stack/plan/edit-checks";
import { classifyChanges } from "../../../src/runtime/talos/change-classes";
import { known, matching } from "./checked-project";
import { judged, rendered } from "./judged";
import type { Judged } from "./judged";

const KEY = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";
const PEM = '"-----BEGIN X-----\\nAAAA\\n-----END X-----\\n"';
const BASE64 = Buffer.from(JSON.parse(PEM)).toString("base64");
const keysFor = (resource) =>
  `KubeEtcdEncryptionConfig config: { resources: [{ resources: [${resource}], providers: [{ secretbox: { keys: [{ name: key2, secret: "${KEY}" }] } }] }] }`;
const OTHER_KEY = [
  `cluster: { secretboxEncryptionSecret: "${KEY}" }`,
  `KubeEtcdEncryptionConfig $patch: delete | ${keysFor("secrets")}`,
] as const;

type Row = [what: string, older: string, newer: string, found: RegExp[], options?: Judged];

const FIRST_CONFIGS: Row[] = [
  ["the key of Secrets", ...OTHER_KEY, [/^refused .*replaces the encryption key of Secrets/]],
  [
    "a second key, which leaves the stack's in place",
    `cluster: { aescbcEncryptionSecret: "${KEY}" }`,
    keysFor("configmaps"),
    [],
  ],
  [
    "a worker's Kubernetes CA",
    `cluster: { ca: { crt: ${BASE64} } }`,
    `KubeAPIServerCAConfig $patch: delete | KubeAPIServerCAConfig acceptedCAs: [${PEM}]`,
    [/^refused .*replaces the Kubernetes CA/],
    { node: "w-1" },
  ],
  [
    "the other keys",
    `cluster: { ca: { key: ${BASE64} }, aggregatorCA: { crt: ${BASE64} }, serviceAccount: { key: ${BASE64} }, id: a, secret: b }`,
    `KubeAPIServerCAConfig issuingCA: { key: ${PEM} } | KubeAggregatorCAConfig issuingCA: { cert: ${PEM} } | KubeServiceAccountConfig issuer: { privateKey: ${PEM} } | DiscoveryIdentityConfig clusterID: a, clusterSecret: b`,
    [/Kubernetes CA/, /aggregator CA/, /service account key/, /cluster id/, /cluster secret/],
  ],
  [
    "lost images",
    "cluster: { scheduler: { $patch: delete }, proxy: { $patch: delete } }",
    "KubeSchedulerConfig $patch: delete | KubeProxyConfig $patch: delete",
    [/^refused .*scheduler image/, /^refused .*(proxy image|does not turn kube-proxy off.*enabled: false)/],
  ],
  [
    "the spec's keys",
    'machine: { install: { disk: /dev/vdb } } | cluster: { clusterName: a, controlPlane: { endpoint: "https://a.example:6443" }, network: { podSubnets: [10.1.0.0/16], cni: { name: none } }, allowSchedulingOnControlPlanes: true }',
    `UnattendedInstallConfig provisioning: { diskSelector: { match: 'disk.dev_path == "/dev/vdb"' } } | KubeClusterConfig clusterName: a, endpoint: "https://a.example:6443" | KubeNetworkConfig podSubnets: [10.1.0.0/16] | KubeFlannelCNIConfig $patch: delete | KubeNodeConfig taints: { node-role.kubernetes.io/control-plane: { $patch: delete } }`,
    [/ name in/, /endpoint in/, /podSubnets in/, /installDisk in.*vdb/, /cni in/, /allowSchedulingOnControlPlanes in/],
  ],
  [
    "an air gap",
    "machine: { time: { disabled: true } } | cluster: { discovery: { enabled: true } }",
    'machine: { time: { $patch: delete } } | TimeSyncConfig enabled: false | DiscoveryServiceConfig name: other, endpoint: "https://d.example"',
    [/timeServers .*no time sync/, /discovery on/],
    { spec: 'airgap: { bundle: b.tar, registry: "https://r.example", timeServers: [192.0.2.1] }' },
  ],
  [
    "flags that Talos owns",
    "machine: { kubelet: { extraArgs: { config: a } } } | cluster: { apiServer: { extraArgs: { etcd-servers: a } }, proxy: { extraArgs: { kubeconfig: a } } }",
    "KubeletConfig extraArgs: { config: a } | KubeAPIServerConfig extraArgs: { etcd-servers: a } | KubeProxyConfig extraArgs: { config: a }",
    [/^refused 1.yaml .*start kubelet/, /^refused 2.yaml .*start kube-apiserver/, /^refused .*start kube-proxy/],
  ],
  [
    "subnets that Kubernetes refuses",
    "cluster: { controllerManager: { extraArgs: { node-cidr-mask-size-ipv4: '8' } } }",
    "KubeNetworkConfig nodeCIDRMaskSizeIPv4: 8",
    [/^refused .*refuses to divide/],
  ],
  [
    "pod subnets that nothing divides",
    'cluster: { controllerManager: { extraArgs: { controllers: "*,-node-ipam-controller" } } }',
    'KubeControllerManagerConfig extraArgs: { controllers: ["*", -nodeipam] }',
    [],
    { spec: 'podSubnets: [10.244.0.0/16, "fd00:10::/96"]\nserviceSubnets: [10.96.0.0/12, "fd00:20::/112"]' },
  ],
  [
    "another static address",
    "machine: { network: { interfaces: [{ interface: eth0, addresses: [192.0.2.99/24] }] } }",
    "LinkConfig name: eth0, addresses: [{ address: 192.0.2.99/24 }]",
    [/^warned 1.yaml .*192.0.2.99/],
  ],
  [
    "a manifest that does not parse",
    'cluster: { inlineManifests: [{ name: m, contents: "a: b: c" }] }',
    'KubeInlineManifestConfig name: m, manifest: "a: b: c"',
    [/^warned 1.yaml .*manifest m/],
  ],
];

describe.skipIf(known < 14).each([13, 14])("under contract 1.%i", (contract) => {
  const pick = (older, newer) => (contract === 13 ? older : newer);

  it.each(FIRST_CONFIGS)("a config is checked for %s", async (...[, older, newer, found, options]) => {
    expect(await judged(pick(older, newer), { ...options, contract })).toEqual(matching(found));
  });

  async function edited(older, newer) {
    const { unpatched: before, config: after } = await rendered(pick(older, newer), { contract });
    const classified = classifyChanges(before, after, "v1.14.1");
    const changes = classified.map((change) => ({ ...change, path: change.path.join(".") }));
    const context = { confirm: [], place: "the spec", reinstall: "", mask: (text) => text, isRunning: true };
    const { problems, warnings } = checkEdits(new Map([["cp-1", { before, after, changes }]]), context);
    return {
      effects: new Set(classified.map(({ effect }) => effect)),
      said: [...problems.map(({ message }) => message), ...warnings],
    };
  }

  it.each<[string, string, string, RegExp]>([
    ["another key of Secrets", ...OTHER_KEY, /secretbox key key2.*None of them could be read/],
    ["another domain", "cluster: { network: { dnsDomain: a } }", "KubeNetworkConfig dnsDomain: a", /dnsDomain changes/],
    [
      "another issuer of tokens",
      'cluster: { apiServer: { extraArgs: { service-account-issuer: "https://a.example" } } }',
      'KubeServiceAccountConfig issuer: { issuerURL: "https://a.example" }',
      /stops accepting the service account tokens of https:\/\/192.0.2.10:6443/,
    ],
    [
      "encryption that is turned on",
      "machine: { systemDiskEncryption: { state: { provider: luks2, keys: [{ slot: 0, nodeID: {} }] } } }",
      "VolumeConfig name: STATE, encryption: { provider: luks2, keys: [{ slot: 0, nodeID: {} }] }",
      /encryption of STATE on/,
    ],
    [
      "a partition for etcd",
      "VolumeConfig name: ETCD, provisioning: { maxSize: 2GB }",
      "VolumeConfig name: ETCD, provisioning: { maxSize: 2GB }",
      /moves ETCD from EPHEMERAL.*Talos refuses/,
    ],
  ])("an edit is checked for %s", async (_what, older, newer, expected) => {
    expect((await edited(older, newer)).said).toEqual(matching([expected]));
  });

  it.each([
    [
      "sync",
      "machine: { features: { kubernetesTalosAPIAccess: { enabled: true } } }",
      "KubeTalosAPIAccessConfig allowedRoles: [os:reader]",
    ],
    ["sync", "machine: { network: { kubespan: { enabled: true } } }", "KubeSpanConfig enabled: true"],
    ["sync", "machine: { features: { kubePrism: { port: 1 } } }", "KubePrismConfig port: 1"],
    ["reboot", "machine: { env: { A: b } }", "EnvironmentConfig variables: { A: b }"],
    ["install", "machine: { install: { wipe: true } }", "UnattendedInstallConfig reboot: false"],
  ])("it takes a %s for %s to count", async (effect, older, newer) => {
    expect((await edited(older, newer)).effects).toEqual(new Set([effect]));
  });
});
