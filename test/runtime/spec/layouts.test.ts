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

const TPM = [
  "machine: { systemDiskEncryption: { state: { provider: luks2, keys: [{ slot: 0, tpm: {} }] } } }",
  "VolumeConfig name: STATE, encryption: { provider: luks2, keys: [{ slot: 0, tpm: {} }] }",
] as const;
const ZFS = ["machine: { kernel: { modules: [{ name: zfs }] } }", "KernelModuleConfig name: zfs"] as const;
const ONLY_OUTSIDERS =
  "NetworkRuleConfig name: a, portSelector: { protocol: tcp, ports: [8443] }, ingress: [{ subnet: 203.0.113.0/24 }]";
const NO_TUNNELS = ONLY_OUTSIDERS.replace("tcp, ports: [8443]", "udp, ports: [8472]");
const cilium = (values) => `cni: cilium
releases:
  - { chart: "oci://r.example/cilium", version: 1.18.2, namespace: kube-system, values: { ${values}, kubeProxyReplacement: true,
      k8sServiceHost: localhost, k8sServicePort: 7445, securityContext: { capabilities: { ciliumAgent: [NET_ADMIN] } } } }`;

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
  [
    "an exempt namespace that Talos lists already",
    "cluster: { apiServer: { admissionControl: [{ name: PodSecurity, configuration: { exemptions: { namespaces: [kube-system, a] } } }] } }",
    "KubeAdmissionControlConfig name: PodSecurity, configuration: { exemptions: { namespaces: [kube-system, a] } }",
    [/^refused 1.yaml .*namespace kube-system twice/],
  ],
  [
    "a second authorizer of one type",
    "cluster: { apiServer: { authorizationConfig: [{ name: a, type: Node }, { name: b, type: Node }] } }",
    "KubeAuthorizerConfig name: b, type: Node",
    [/^refused 1.yaml .*authorizer Node twice/],
  ],
  [
    "a scheduler's profile from two patches",
    "cluster: { scheduler: { config: { profiles: [{ schedulerName: a }] } } } | cluster: { scheduler: { config: { profiles: [{ schedulerName: a }] } } }",
    "KubeSchedulerConfig config: { profiles: [{ schedulerName: a }] } | KubeSchedulerConfig config: { profiles: [{ schedulerName: a }] }",
    [/^refused 2.yaml .*profile a twice/],
  ],
  [
    "an API server without the documents that it needs",
    "cluster: { apiServer: { $patch: delete } } | KubeAPIServerConfig image: registry.k8s.io/kube-apiserver:v1.34.3",
    "KubeAuthenticationConfig $patch: delete | KubeAuthorizerConfig name: node, $patch: delete | KubeAuthorizerConfig name: rbac, $patch: delete",
    [/^refused .*no KubeAuthenticationConfig/, /^refused .*type Node/, /^refused .*type RBAC/],
  ],
  [
    "a list and an image of a scheduler that is off",
    "machine: { controlPlane: { scheduler: { disabled: true } } } | cluster: { scheduler: { $patch: delete } } | cluster: { scheduler: { config: { profiles: [{}, {}] } } }",
    "KubeSchedulerConfig $patch: delete | KubeSchedulerConfig enabled: false, config: { profiles: [{}, {}] }",
    [],
  ],
  [
    "two profiles without a name",
    "cluster: { scheduler: { config: { profiles: [{}, {}] } } }",
    "KubeSchedulerConfig config: { profiles: [{}, {}] }",
    [/^refused 1.yaml .*profile default-scheduler twice/],
  ],
  [
    "plugins that are turned off",
    "cluster: { apiServer: { extraArgs: { disable-admission-plugins: 'PodSecurity,NodeRestriction' }, admissionControl: [{ name: PodSecurity, configuration: { exemptions: { namespaces: [kube-system] } } }] } }",
    "KubeAPIServerConfig extraArgs: { disable-admission-plugins: 'PodSecurity,NodeRestriction' } | KubeAdmissionControlConfig name: PodSecurity, configuration: { exemptions: { namespaces: [kube-system] } }",
    [/^refused 1.yaml .*NodeRestriction is both enabled and disabled/],
  ],
  [
    "a flag with its dashes",
    "machine: { kubelet: { extraArgs: { --max-pods: '9' } } }",
    "KubeletConfig extraArgs: { --max-pods: '9' }",
    [/^refused 1.yaml .*----max-pods.*Write max-pods/],
  ],
  [
    "a cluster without a network",
    "cluster: { network: { $patch: delete } }",
    "KubeNetworkConfig $patch: delete",
    [/^refused 1.yaml .*cluster's network/, /podSubnets/, /serviceSubnets/],
    { node: "w-1" },
  ],
  [
    "what Kubernetes has removed or locked",
    "machine: { kubelet: { extraArgs: { cloud-config: a }, extraConfig: { featureGates: { SidecarContainers: false } } } } | cluster: { apiServer: { extraArgs: { enable-admission-plugins: 'AlwaysPullImages,PodSecurityPolicy', feature-gates: 'ImageVolume=true, KMSv2=true' } } }",
    "KubeletConfig extraArgs: { cloud-config: a }, config: { featureGates: { SidecarContainers: false } } | KubeAPIServerConfig extraArgs: { enable-admission-plugins: PodSecurityPolicy, feature-gates: [ImageVolume=true, KMSv2=true] }",
    [
      /^refused 1.yaml .*1.34 removed the flag --cloud-config/,
      /^refused 1.yaml .*1.33 locked the feature gate SidecarContainers to true/,
      /^refused 2.yaml .*1.25 removed the admission plugin PodSecurityPolicy/,
      /^refused 2.yaml .*1.32 removed the feature gate KMSv2/,
    ],
  ],
  [
    "what only a later Kubernetes removes, and the flags of a component that is off",
    "machine: { kubelet: { extraArgs: { feature-gates: SidecarContainers=true, pod-infra-container-image: a } } } | cluster: { proxy: { disabled: true, extraArgs: { udp-timeout: 1s } } }",
    "KubeletConfig extraArgs: { feature-gates: SidecarContainers=true, pod-infra-container-image: a } | KubeProxyConfig enabled: false, extraArgs: { udp-timeout: 1s }",
    [],
  ],
  [
    "a link that loses DHCP",
    "machine: { network: { interfaces: [{ interface: eth0, mtu: 9000 }] } }",
    "DummyLinkConfig name: anycast, addresses: [{ address: 203.0.113.1/32 }]",
    [/^warned 1.yaml .*DHCP/],
  ],
  [
    "a link that has only an IPv6 address",
    "machine: { network: { interfaces: [{ interface: eth0, addresses: ['2001:db8::1/64'] }] } }",
    "LinkConfig name: eth0, addresses: [{ address: '2001:db8::1/64' }]",
    [/^warned 1.yaml .*DHCP.*IPv4/],
  ],
  [
    "a link that keeps it",
    "machine: { network: { interfaces: [{ interface: eth0, mtu: 9000, dhcp: true }] } }",
    "LinkConfig name: eth0, mtu: 9000 | DHCPv4Config name: eth0",
    [],
  ],
  [
    "a filter inside the services' range",
    "machine: { kubelet: { nodeIP: { validSubnets: [10.108.0.0/24] } } }",
    "KubeNodeConfig nodeIP: { validSubnets: [10.108.0.0/24] }",
    [/^refused 1.yaml .*inside serviceSubnets 10.96.0.0\/12.*kubelet does not start/],
  ],
  [
    "a filter that only excludes",
    "machine: { kubelet: { nodeIP: { validSubnets: ['!10.0.0.0/8'] } } }",
    "KubeNodeConfig nodeIP: { validSubnets: ['!10.0.0.0/8'] }",
    [/^refused 1.yaml .*only exclude/],
  ],
  [
    "a filter that is wider than the services' range",
    "machine: { kubelet: { nodeIP: { validSubnets: [10.0.0.0/8] } } }",
    "KubeNodeConfig nodeIP: { validSubnets: [10.0.0.0/8] }",
    [],
  ],
  ["a TPM's key without Secure Boot", ...TPM, [/^refused 1.yaml .*STATE has a tpm key/]],
  ["a TPM's key with Secure Boot", ...TPM, [], { spec: "image: { secureBoot: true }" }],
  ["a module without its extension", ...ZFS, [/^warned 1.yaml .*module zfs/]],
  ["a module with its extension", ...ZFS, [], { spec: "image: { extensions: [siderolabs/zfs] }" }],
  [
    "a volume on the install disk",
    `UserVolumeConfig name: a, provisioning: { diskSelector: { match: "disk.dev_path == '/dev/sda'" }, minSize: 1GB }`,
    "SwapVolumeConfig name: a, provisioning: { diskSelector: { match: system_disk && !disk.rotational }, minSize: 1GB }",
    [/^warned 1.yaml .*EPHEMERAL takes all the room/],
  ],
  [
    "a host DNS that Cilium's routing passes by",
    "",
    "",
    [/^warned spec .*bpf.hostLegacyRouting/],
    { spec: cilium("bpf: { masquerade: true }") },
  ],
  [
    "a KubePrism that Cilium does not find, and a host DNS that is off",
    "machine: { features: { kubePrism: { enabled: false }, hostDNS: { forwardKubeDNSToHost: false } } }",
    "KubePrismConfig $patch: delete | ResolverConfig hostDNS: { forwardKubeDNSToHost: false }",
    [/^warned spec .*KubePrism is off/],
    { spec: cilium("bpf: { masquerade: true }") },
  ],
  [
    "a firewall that closes the API server's own port",
    `cluster: { controlPlane: { localAPIServerPort: 8443 } } | ${ONLY_OUTSIDERS}`,
    `KubeAPIServerConfig apiPort: 8443 | ${ONLY_OUTSIDERS}`,
    [/^warned 2.yaml .*port 8443.*to cp-2, w-1/],
  ],
  [
    "a firewall that closes Cilium's tunnels",
    NO_TUNNELS,
    NO_TUNNELS,
    [/^warned 1.yaml .*UDP port 8472, of Cilium, to cp-2, w-1/],
    { spec: cilium("ipam: { mode: kubernetes }") },
  ],
  [
    "a Cilium beside flannel",
    "",
    "",
    [/^warned spec .*two CNIs/],
    { spec: cilium("debug: {}").replace("cni: cilium", "") },
  ],
  ["a Cilium without tunnels", NO_TUNNELS, NO_TUNNELS, [], { spec: cilium("routingMode: native") }],
];

const anonymous = (body) => `KubeAuthenticationConfig configuration: { anonymous: { ${body} } }`;

it.skipIf(known < 14).each<[string, RegExp[]]>([
  [anonymous("enabled: false"), [/^refused 1.yaml .*probes \/livez and \/readyz.*startupProbes: false/]],
  [`${anonymous("enabled: false")} | KubeAPIServerConfig startupProbes: false`, []],
  [anonymous("enabled: true, conditions: [{ path: /livez }]"), [/^refused 1.yaml .*probes \/readyz without/]],
  [anonymous("conditions: [{ path: /livez }]"), [/^refused 1.yaml .*does not enable them/]],
  [anonymous("enabled: true"), []],
  ["KubeAuthenticationConfig configuration: { jwt: [] }", [/^warned 1.yaml .*on every path/]],
])("holds the API server's probes against %s", async (patches, found) => {
  expect(await judged(patches, { contract: 14 })).toEqual(matching(found));
});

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
    ["another key of Secrets", ...OTHER_KEY, /secretbox key key2.*could then read no Secret/],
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
