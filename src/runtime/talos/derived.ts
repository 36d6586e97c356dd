// The resources that Talos derives from a config, each without what the layout alone changes in it, or what changes
// by itself. The facts are those of the controllers of Talos 1.14.1.
import { parse } from "yaml";
import { isRecord, listOf, mapOf, recordsOf, stableJson, textsOf } from "../support/json";
import { PROXY_FLAGS, pruned, without } from "./layouts";
import { changesBetween } from "./machine-config";

export interface DerivedResource {
  readonly id: string;
  readonly spec: unknown;
}

/** Gives what counts of a resource, and its name if its id depends on the layout. Undefined leaves it out. */
type Reading = (resource: DerivedResource, vips: readonly string[]) => DerivedResource | undefined;

const asItIs: Reading = (resource) => resource;
const edited =
  (edit: (spec: Record<string, unknown>) => unknown): Reading =>
  ({ id, spec }) => ({ id, spec: edit(mapOf(spec)) });
const apartFrom = (...keys: string[]) => edited((spec) => without(spec, ...keys));

/** `layer` says whether the config or a default asked for it. KubeSpan's own follow its peers. */
const ofNetwork: Reading = ({ id, spec }) =>
  id.startsWith("kubespan") ? undefined : { id, spec: without(spec, "layer") };

/** The newer layout turns anonymous requests off in a file, which the table of settings compares. */
const withoutAuthentication = (args: unknown) =>
  textsOf(args).filter((arg) => !/^--(anonymous-auth=false$|authentication-config=\/system\/)/.test(arg));

/** The newer layout also mounts the node's trusted roots into the API server. */
const withoutTrustedRoots = (volumes: unknown) => recordsOf(volumes).filter(({ name }) => name !== "ca-roots");

function staticPod({ id, spec }: DerivedResource): DerivedResource {
  const { metadata, spec: pod } = mapOf(spec);
  const { name = id, namespace = "default", annotations } = mapOf(metadata);
  const counters = Object.keys(mapOf(annotations)).filter((key) => /^talos\.dev\/.*-version$/.test(key));
  const containers = recordsOf(mapOf(pod).containers).map((container) => ({
    ...container,
    command: withoutAuthentication(container.command),
    volumeMounts: withoutTrustedRoots(container.volumeMounts),
  }));
  return {
    id: [namespace, name].join("/"),
    spec: {
      metadata: { ...mapOf(metadata), annotations: without(annotations, ...counters) },
      spec: { ...mapOf(pod), containers, volumes: withoutTrustedRoots(mapOf(pod).volumes) },
    },
  };
}

const PROXY_KEYS = {
  ...PROXY_FLAGS,
  "cluster-cidr": ["clusterCIDR"],
  "proxy-mode": ["mode"],
  "conntrack-max-per-core": ["conntrack", "maxPerCore"],
};

/** kube-proxy gets a config file in place of its flags. */
function bootstrapManifests(spec: Record<string, unknown>): unknown {
  const flags = textsOf(spec.proxyArgs).filter((arg) => !/^--(kube)?config=/.test(arg));
  const config = without(spec.proxyConfig, "apiVersion", "kind", "clientConnection");
  const ofFile = changesBetween({}, config).map(({ path, after }) => {
    const flag = Object.entries(PROXY_KEYS).find(([, keys]) => keys.join() === path.join())?.[0];
    return `--${flag ?? path.join(".")}=${typeof after === "string" ? after : stableJson(after)}`;
  });
  const proxyArgs = spec.proxyEnabled === true && [...flags, ...ofFile].sort();
  return { ...without(spec, "proxyConfig", "proxyConfigChecksum"), proxyArgs };
}

/** Only the older layout also reads Secrets that were stored without encryption. */
function encryptionProviders({ configuration }: Record<string, unknown>): unknown {
  const { resources } = mapOf(parse(String(configuration), { prettyErrors: false, logLevel: "silent" }));
  const providers = recordsOf(resources).flatMap((entry) =>
    recordsOf(entry.providers).flatMap((provider) => (provider.identity ? [] : [[entry.resources, provider]])),
  );
  return { providers };
}

export const DERIVED: Readonly<Record<string, Reading>> = {
  "KubeletConfigs.kubernetes.talos.dev": edited((spec) => ({
    ...spec,
    extraConfig: without(spec.extraConfig, "registerWithTaints"),
  })),
  "Nodenames.kubernetes.talos.dev": apartFrom("hostnameVersion"),
  "NodeIPConfigs.kubernetes.talos.dev": asItIs,
  "NodeLabelSpecs.k8s.talos.dev": asItIs,
  "NodeTaintSpecs.k8s.talos.dev": asItIs,
  "NodeAnnotationSpecs.k8s.talos.dev": asItIs,
  "KubePrismConfigs.kubernetes.talos.dev": apartFrom("endpoints"),
  "StaticPods.kubernetes.talos.dev": staticPod,
  "APIServerConfigs.kubernetes.talos.dev": edited((spec) => ({
    ...without(spec, "useAuthenticationConfig"),
    args: withoutAuthentication(spec.args),
    extraVolumes: withoutTrustedRoots(spec.extraVolumes),
  })),
  "ControllerManagerConfigs.kubernetes.talos.dev": asItIs,
  "SchedulerConfigs.kubernetes.talos.dev": asItIs,
  "AdmissionControlConfigs.kubernetes.talos.dev": asItIs,
  "AuditPolicyConfigs.kubernetes.talos.dev": asItIs,
  "AuthorizationConfigs.kubernetes.talos.dev": asItIs,
  "EtcdEncryptionConfigs.kubernetes.talos.dev": edited(encryptionProviders),
  "BootstrapManifestsConfigs.kubernetes.talos.dev": edited(bootstrapManifests),
  // A manifest from a URL had that for its name.
  "ExtraManifestsConfigs.kubernetes.talos.dev": edited(({ extraManifests }) => ({
    manifests: recordsOf(extraManifests)
      .map((manifest) => stableJson(normalized(manifest.url ? without(manifest, "name") : manifest)))
      .sort(),
  })),
  "EtcdConfigs.etcd.talos.dev": asItIs,
  "KubernetesAccessConfigs.cluster.talos.dev": asItIs,

  "OSRootSecrets.secrets.talos.dev": asItIs,
  "EtcdRootSecrets.secrets.talos.dev": asItIs,
  "KubeletSecrets.secrets.talos.dev": asItIs,
  // The table of settings compares the names, and the encryption has a resource of its own above.
  "KubernetesRootSecrets.secrets.talos.dev": apartFrom(
    ...["certSANs", "aesCBCEncryptionSecret", "secretboxEncryptionSecret", "etcdEncryptionConfig"],
  ),

  "HostnameSpecs.net.talos.dev": ofNetwork,
  "LinkSpecs.net.talos.dev": ofNetwork,
  // A control plane gives the VIP up when its API server restarts.
  "AddressSpecs.net.talos.dev": (resource, vips) =>
    vips.includes(String(mapOf(resource.spec).address).split("/")[0]!) ? undefined : ofNetwork(resource, vips),
  "RouteSpecs.net.talos.dev": ofNetwork,
  "OperatorSpecs.net.talos.dev": ({ spec }) => {
    const { operator, linkName, vip } = mapOf(spec);
    return { id: [operator, linkName, mapOf(vip).ip].filter(Boolean).join("/"), spec: without(spec, "layer") };
  },
  "ResolverSpecs.net.talos.dev": ofNetwork,
  "TimeServerSpecs.net.talos.dev": ofNetwork,
  "HostDNSConfigs.net.talos.dev": asItIs,
  "NfTablesChains.net.talos.dev": ofNetwork,
  "EtcFileSpecs.files.talos.dev": (resource) => (resource.id === "hosts" ? resource : undefined),
  "KubeSpanConfigs.kubespan.talos.dev": asItIs,
  "DiscoveryConfigs.cluster.talos.dev": edited((spec) => ({
    ...spec,
    serviceEndpoints: listOf(spec.serviceEndpoints).map((endpoint) => without(endpoint, "name")),
  })),

  "VolumeConfigs.block.talos.dev": asItIs,
  "RegistryConfigs.cri.talos.dev": asItIs,
  "SeccompProfiles.cri.talos.dev": asItIs,
  "KernelModuleSpecs.runtime.talos.dev": asItIs,
  "KernelParamSpecs.runtime.talos.dev": asItIs,
  "Environments.runtime.talos.dev": asItIs,
};

/** One layout gives Go an empty map or list where the other gives it none. `false` stays, as a pod may mean it. */
function normalized(value: unknown): unknown {
  if (Array.isArray(value)) return pruned(value.map(normalized));
  if (!isRecord(value)) return value ?? undefined;
  const entries = Object.entries(value).map(([key, item]) => [key, normalized(item)] as const);
  const kept = entries.filter(([, item]) => item !== undefined);
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/** Each difference as `kubeletconfigs/kubelet extraConfig.maxPods`. Never with values, which may be secret. */
export function derivedDifferences(
  type: string,
  [before, after]: readonly [readonly DerivedResource[], readonly DerivedResource[]],
  vips: readonly string[] = [],
): string[] {
  const byId = (resources: readonly DerivedResource[]) =>
    new Map(
      resources
        .flatMap((resource) => DERIVED[type]!(resource, vips) ?? [])
        .map(({ id, spec }) => [id, normalized(spec)]),
    );
  const [was, is] = [byId(before), byId(after)];
  return [...new Set([...was.keys(), ...is.keys()])].flatMap((id) => {
    const name = `${type.split(".")[0]!.toLowerCase()}/${id}`;
    if (was.has(id) !== is.has(id)) return `${name} is ${is.has(id) ? "new" : "gone"}`;
    return changesBetween(was.get(id), is.get(id)).map(({ path }) => `${name} ${path.join(".")}`.trim());
  });
}
