// Kubernetes's own configuration inside a machine config, which Talos passes on unread.
import { listOf, mapOf, recordsOf } from "../../support/json";
import { flagsOf, itemsOf, runs } from "../../talos/components";
import type { Component } from "../../talos/components";
import type { MachineConfig } from "../../talos/machine-config";
import { placesOf } from "../../talos/setting-places";
import type { SettingName } from "../../talos/setting-table";
import type { ConfigFinding, Rendering } from "./finding";

export function* kubernetesFindings({ config }: Rendering): Iterable<ConfigFinding> {
  yield* duplicates(config);
  yield* missingDocuments(config);
  yield* anonymousRequests(config);
}

/** A list whose entries have names, which the newer layout keeps as one document each. */
const entriesOf = (config: MachineConfig, setting: SettingName) => [
  ...recordsOf(config.list(setting)),
  ...config.documentsOf(setting).map(([, document]) => document),
];

interface UniqueList {
  readonly component: Component;
  readonly setting: SettingName;
  /** One entry, as in "the exempt namespace". */
  readonly what: string;
  /** By default the component exits. */
  readonly harm?: string;
  readonly read: (config: MachineConfig) => unknown[];
}

const API_SERVER = "kube-apiserver exits";
/** The API server does not read the configuration of a plugin that is off. */
const hasPodSecurity = (config: MachineConfig) =>
  !itemsOf(flagsOf(config, "kube-apiserver")["disable-admission-plugins"]).includes("PodSecurity");
const exempt = (key: string, what: string): UniqueList => ({
  component: "kube-apiserver",
  setting: "admissionPlugins",
  what: `PodSecurity's exempt ${what}`,
  read: (config) =>
    entriesOf(config, "admissionPlugins")
      .filter(({ name }) => name === "PodSecurity" && hasPodSecurity(config))
      .flatMap(({ configuration }) => listOf(mapOf(mapOf(configuration).exemptions)[key])),
});
const mounts = (setting: SettingName, component: Component): UniqueList => ({
  component,
  setting,
  what: "the mountPath",
  harm: `the pod of ${component} is not valid`,
  read: (config) => recordsOf(config.list(setting)).map(({ mountPath }) => mountPath),
});

const UNIQUE_LISTS: readonly UniqueList[] = [
  exempt("namespaces", "namespace"),
  exempt("runtimeClasses", "runtime class"),
  exempt("usernames", "user"),
  {
    component: "kube-apiserver",
    setting: "authorizers",
    what: "the authorizer",
    read: (config) => entriesOf(config, "authorizers").map(({ name }) => name),
  },
  {
    component: "kube-apiserver",
    setting: "authorizers",
    what: "the type of authorizer",
    read: (config) => entriesOf(config, "authorizers").flatMap(({ type }) => (type === "Webhook" ? [] : type)),
  },
  {
    component: "kube-apiserver",
    setting: "authentication",
    what: "the issuer",
    read: (config) => recordsOf(config.map("authentication").jwt).map(({ issuer }) => mapOf(issuer).url),
  },
  mounts("apiServerVolumes", "kube-apiserver"),
  mounts("controllerManagerVolumes", "kube-controller-manager"),
  mounts("schedulerVolumes", "kube-scheduler"),
  {
    component: "kube-scheduler",
    setting: "schedulerConfig",
    what: "the profile",
    read: (config) =>
      recordsOf(config.map("schedulerConfig").profiles).map(({ schedulerName = "default-scheduler" }) => schedulerName),
  },
  {
    component: "kubelet",
    setting: "credentialProviders",
    what: "the credential provider",
    read: (config) => recordsOf(config.map("credentialProviders").providers).map(({ name }) => name),
  },
  {
    component: "kubelet",
    setting: "registrationTaints",
    what: "the taint",
    harm: "the Node cannot register",
    read: (config) => recordsOf(config.list("registrationTaints")).map(({ key, effect }) => [key, effect].join(":")),
  },
];

/** A patch appends to a list, so one that repeats a default or another patch lists that entry twice. */
function* duplicates(config: MachineConfig): Iterable<ConfigFinding> {
  for (const { component, setting, what, harm = `${component} exits`, read } of UNIQUE_LISTS) {
    if (!runs(config, component)) continue;
    const entries = read(config).filter((entry) => typeof entry === "string");
    for (const value of new Set(entries.filter((entry, index) => entries.indexOf(entry) < index))) {
      yield {
        paths: placesOf(setting),
        value,
        message: `The config lists ${what} ${value} twice, so ${harm}. A patch adds to what Talos, the spec and earlier patches have listed.`,
        fix: `Take ${value} out of this patch.`,
        phrase: `accept ${value} twice`,
      };
    }
  }
}

const ANONYMOUS_PROBES =
  "anonymous: { enabled: true, conditions: [{ path: /livez }, { path: /readyz }, { path: /healthz }] }";

/** The fields came with defaults. The documents that replace them have none, and need others beside them. */
function* missingDocuments(config: MachineConfig): Iterable<ConfigFinding> {
  if (config.get("clusterNetwork") === undefined) {
    yield {
      paths: placesOf("clusterNetwork"),
      message: "A patch removes the cluster's network, without which Talos starts no kubelet.",
      fix: "Have the patch change only the keys that it needs.",
      phrase: "accept no cluster network",
    };
  }
  if (config.role !== "controlplane") return;
  if (!config.hasDocument("apiServer")) {
    if (!config.hasDocument("authentication")) return;
    const message = "Talos reads KubeAuthenticationConfig only beside a KubeAPIServerConfig.";
    yield {
      paths: placesOf("authentication"),
      message,
      fix: "Configure the API server by that document, or by its flags alone.",
    };
    return;
  }
  const types = entriesOf(config, "authorizers").map(({ type }) => type);
  const lacking = [
    !config.hasDocument("authentication") && {
      setting: "authentication" as const,
      document: "KubeAuthenticationConfig",
      harm: API_SERVER,
      body: `configuration: { ${ANONYMOUS_PROBES} }`,
    },
    ...["Node", "RBAC"].map(
      (type) =>
        !types.includes(type) && {
          setting: "authorizers" as const,
          document: `KubeAuthorizerConfig of the type ${type}`,
          harm:
            types.length === 0 ? API_SERVER : `${type === "Node" ? "no kubelet" : "no controller or pod"} is let in`,
          body: `name: ${type.toLowerCase()} and type: ${type}`,
        },
    ),
  ];
  for (const { setting, document, harm, body } of lacking.filter((one) => one !== false)) {
    yield {
      paths: placesOf(setting, "apiServer"),
      message: `The config has a KubeAPIServerConfig and no ${document}, so ${harm}.`,
      fix: `Add one with ${body}.`,
      phrase: `accept no ${document}`,
    };
  }
}

const PROBED_PATHS = ["/livez", "/readyz"];

/** A patch takes the place of Talos's whole configuration here, so one for OIDC alone drops what it says of these. */
function* anonymousRequests(config: MachineConfig): Iterable<ConfigFinding> {
  if (config.role !== "controlplane" || !config.hasDocument("apiServer") || !config.hasDocument("authentication"))
    return;
  const { anonymous } = config.map("authentication");
  const paths = placesOf("authentication");
  const fix = `Give the configuration ${ANONYMOUS_PROBES}.`;
  if (!anonymous) {
    const message =
      "KubeAuthenticationConfig does not limit anonymous requests, so the API server takes them on every path.";
    yield { paths, message, fix };
    return;
  }
  const isEnabled = mapOf(anonymous).enabled === true;
  const allowed = recordsOf(mapOf(anonymous).conditions).map(({ path }) => path);
  const closed = PROBED_PATHS.filter((path) => !isEnabled || (allowed.length > 0 && !allowed.includes(path)));
  const phrase = "accept anonymous configuration";
  if (!isEnabled && allowed.length > 0) {
    const message = `KubeAuthenticationConfig has conditions for anonymous requests and does not enable them, so ${API_SERVER}.`;
    yield { paths, message, fix, phrase };
  } else if (closed.length > 0 && config.get("apiServerProbes") !== false) {
    yield {
      paths: placesOf("authentication", "apiServerProbes"),
      message: `The kubelet probes ${closed.join(" and ")} without a login, which KubeAuthenticationConfig refuses, so kube-apiserver is never ready.`,
      fix: `${fix} Or give KubeAPIServerConfig startupProbes: false.`,
      phrase,
    };
  }
}
