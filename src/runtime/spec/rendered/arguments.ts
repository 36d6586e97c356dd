// Flags that keep a component from starting.
import { mapOf } from "../../support/json";
import { minorOf } from "../../support/versions";
import { COMPONENT_ARGS, flagsOf, itemsOf, runningComponents } from "../../talos/components";
import type { Component } from "../../talos/components";
import { flagRemovedIn, gateLockedIn, gateRemovedIn, pluginRemovedIn } from "../../talos/kubernetes-removals";
import type { MachineConfig } from "../../talos/machine-config";
import { placesOfKey } from "../../talos/setting-places";
import type { SettingName } from "../../talos/setting-table";
import type { ConfigFinding, Rendering } from "./finding";

const KUBECONFIGS = "authentication-kubeconfig authorization-kubeconfig";
/** The flags that Talos keeps to itself. Some it does only from 1.14 on, and some only in one layout. */
const DENIED: Record<Component, { flags: string; since14?: string; inDocument?: string; inField?: string }> = {
  kubelet: { flags: "bootstrap-kubeconfig kubeconfig container-runtime container-runtime-endpoint config cert-dir" },
  "kube-apiserver": {
    flags: `etcd-servers client-ca-file requestheader-client-ca-file proxy-client-cert-file proxy-client-key-file
      encryption-provider-config etcd-cafile etcd-certfile etcd-keyfile kubelet-client-certificate kubelet-client-key
      service-account-key-file service-account-signing-key-file tls-cert-file tls-private-key-file authorization-config`,
    since14: "tls-min-version",
  },
  "kube-controller-manager": {
    flags: `${KUBECONFIGS} cluster-signing-cert-file cluster-signing-key-file root-ca-file service-account-private-key-file`,
  },
  "kube-scheduler": { flags: `${KUBECONFIGS} kubeconfig config` },
  "kube-proxy": { flags: "", inField: "kubeconfig", inDocument: "config" },
  etcd: {
    flags: `name auto-tls peer-auto-tls data-dir listen-peer-urls listen-client-urls client-cert-auth cert-file key-file
      trusted-ca-file peer-client-cert-auth peer-cert-file peer-key-file peer-trusted-ca-file`,
    since14: "listen-client-http-urls feature-gates watch-progress-notify-interval tls-min-version",
  },
};

export function* argumentFindings({ spec, config }: Rendering): Iterable<ConfigFinding> {
  for (const component of runningComponents(config)) {
    yield* deniedFlags(config, component, minorOf(spec.talosVersion));
    yield* dashedFlags(config, component);
    if (component !== "etcd") yield* removedArguments(config, component, spec.kubernetesVersion);
    if (component === "kube-apiserver") yield* contradictingPlugins(config);
  }
}

function* dashedFlags(config: MachineConfig, component: Component): Iterable<ConfigFinding> {
  for (const flag of Object.keys(flagsOf(config, component)).filter((name) => name.startsWith("-"))) {
    yield {
      paths: placesOfKey(COMPONENT_ARGS[component], flag),
      message: `Talos puts two dashes before each key of extraArgs, so ${component} would get --${flag} and exit.`,
      fix: `Write ${flag.replace(/^-+/, "")}.`,
      phrase: `accept ${component} --${flag}`,
    };
  }
}

function* contradictingPlugins(config: MachineConfig): Iterable<ConfigFinding> {
  const flags = flagsOf(config, "kube-apiserver");
  const enabled = ["NodeRestriction", ...itemsOf(flags["enable-admission-plugins"])];
  for (const name of itemsOf(flags["disable-admission-plugins"]).filter((plugin) => enabled.includes(plugin))) {
    yield {
      paths: placesOfKey("apiServerArgs", "disable-admission-plugins"),
      message: `The admission plugin ${name} is both enabled and disabled, so kube-apiserver exits.`,
      fix: `Take it out of disable-admission-plugins${name === enabled[0] ? ", since Talos always enables it" : " or enable-admission-plugins"}.`,
      phrase: `accept kube-apiserver ${name}`,
    };
  }
}

function* deniedFlags(config: MachineConfig, component: Component, talos: number): Iterable<ConfigFinding> {
  const setting = COMPONENT_ARGS[component];
  const { flags, since14, inDocument, inField } = DENIED[component];
  const denied = [flags, talos >= 14 && since14, config.hasDocument(setting) ? inDocument : inField]
    .filter(Boolean)
    .join(" ")
    .split(/\s+/);
  for (const flag of Object.keys(flagsOf(config, component)).filter((name) => denied.includes(name))) {
    yield {
      paths: placesOfKey(setting, flag),
      message: `Talos sets --${flag} itself, and does not start ${component} with it in extraArgs.`,
      fix: "Remove it.",
      phrase: `accept ${component} --${flag}`,
    };
  }
}

/** The components whose own configuration has `featureGates`. */
const CONFIG_FILES: Partial<Record<Component, SettingName>> = { kubelet: "kubeletConfig", "kube-proxy": "proxyConfig" };

function gatesOf(config: MachineConfig, component: Component) {
  const file = CONFIG_FILES[component];
  const asFlag = itemsOf(flagsOf(config, component)["feature-gates"]).map((item) => {
    const [gate = "", value = ""] = item.replace(/^kube:/, "").split("=");
    return { gate: gate.trim(), value, paths: placesOfKey(COMPONENT_ARGS[component], "feature-gates") };
  });
  const inFile = Object.entries(mapOf(file && config.map(file).featureGates)).map(([gate, value]) => ({
    gate,
    value: String(value),
    paths: placesOfKey(file!, "featureGates").map((place) => [...place, gate]),
  }));
  return [...asFlag, ...inFile].map((one) => ({ ...one, value: /^(t|true|1)$/i.test(one.value.trim()) }));
}

export function* removedArguments(
  config: MachineConfig,
  component: Component,
  version: string,
): Iterable<ConfigFinding> {
  const flags = flagsOf(config, component);
  const placesOfFlag = (flag: string) => placesOfKey(COMPONENT_ARGS[component], flag);
  const candidates = [
    ...Object.keys(flags).map((flag) => ({
      since: flagRemovedIn(component, flag),
      paths: placesOfFlag(flag),
      act: `removed the flag --${flag}`,
      name: `--${flag}`,
    })),
    ...["enable-admission-plugins", "disable-admission-plugins"].flatMap((flag) =>
      itemsOf(flags[flag]).map((name) => ({
        since: pluginRemovedIn(name),
        paths: placesOfFlag(flag),
        act: `removed the admission plugin ${name}`,
        name,
      })),
    ),
    ...gatesOf(config, component).map(({ gate, value, paths }) =>
      (gateRemovedIn(gate) ?? Infinity) <= minorOf(version)
        ? { since: gateRemovedIn(gate), paths, act: `removed the feature gate ${gate}`, name: gate }
        : { since: gateLockedIn(gate, value), paths, act: `locked the feature gate ${gate} to ${!value}`, name: gate },
    ),
  ];
  for (const { since = Infinity, paths, act, name } of candidates) {
    if (since > minorOf(version)) continue;
    yield {
      paths,
      message: `Kubernetes 1.${since} ${act}, so ${component} ${version} would exit at its start.`,
      fix: `Take ${name} out of the patch.`,
      phrase: `accept ${component} ${name}`,
    };
  }
}
