// The configs that a node has during an upgrade. The new one cannot go first as a whole: it has the new Kubernetes
// images, and may have flags that the running version rejects.
import { isRecord, mapOf } from "../support/json";
import { minorOf } from "../support/versions";
import { COMPONENT_ARGS, flagsOf, itemsOf } from "./components";
import type { Component } from "./components";
import { flagRemovedIn, gateLockedIn, gateRemovedIn, pluginRemovedIn } from "./kubernetes-removals";
import { KUBERNETES_IMAGES, MachineConfig } from "./machine-config";
import { isAt, placesOf } from "./setting-places";
import type { ConfigPath } from "./setting-places";
import type { SettingName } from "./setting-table";

/** What a pull, or the installer itself, reads from the running config. */
const FOR_INSTALLER: readonly SettingName[] = [
  "registries",
  "registryMirrors",
  "registryLogins",
  "registryTls",
  "trustedRoots",
  "imageVerification",
  "imageCache",
  "staticHosts",
  "installKernelArgs",
  "installExtensions",
  "bootsImageCmdline",
];
const PROXY_VARIABLE = /^(https?|no|all)_proxy$/i;
/** Flags whose items come and go one by one. */
const LISTS = ["feature-gates", "enable-admission-plugins", "disable-admission-plugins", "runtime-config"];
const GATE_FILES: Partial<Record<Component, SettingName>> = { kubelet: "kubeletConfig", "kube-proxy": "proxyConfig" };
const COMPONENTS = Object.keys(COMPONENT_ARGS) as Component[];

class ConfigDraft {
  private readonly tree: Record<string, unknown>;

  constructor(base: MachineConfig) {
    this.tree = structuredClone(base.tree);
  }

  /** Undefined deletes. */
  set(path: ConfigPath, value: unknown): void {
    const parent = path
      .slice(0, -1)
      .reduce((holder, key) => (isRecord(holder[key]) ? holder[key] : (holder[key] = {})), this.tree);
    if (value === undefined) delete parent[path.at(-1)!];
    else parent[path.at(-1)!] = structuredClone(value);
  }

  get config(): MachineConfig {
    const entries = Object.entries(this.tree);
    const isDocument = ([, value]: [string, unknown]) => isRecord(value) && "kind" in value;
    const main = Object.fromEntries(entries.filter((entry) => !isDocument(entry)));
    const documents = [main, ...entries.filter(isDocument).map(([, document]) => document)];
    return new MachineConfig(documents.map((document) => JSON.stringify(document)).join("\n---\n"));
  }
}

const isProxyVariable = (path: ConfigPath) => isAt(path, "environment") && PROXY_VARIABLE.test(path.at(-1)!);

/** Whether a node may need this edit in order to pull its installer. */
export function concernsInstaller(running: MachineConfig, wanted: MachineConfig): boolean {
  return running.changesTo(wanted).some(({ path }) => isAt(path, ...FOR_INSTALLER) || isProxyVariable(path));
}

/** The running config with all that an upgrade needs of the wanted one, and without the flags that it drops. */
export function configBeforeUpgrade(running: MachineConfig, wanted: MachineConfig): MachineConfig {
  const draft = new ConfigDraft(running);
  const copy = (path: ConfigPath) => draft.set(path, wanted.at(path));
  for (const { path } of running.changesTo(wanted)) {
    const top = path.slice(0, 1);
    // An extension's service waits for its document, and the boot waits for the service.
    const isNewService = isAt(path, "extensionServices") && !running.at(top);
    if (isAt(path, ...FOR_INSTALLER) || isNewService)
      copy(isAt(top, ...FOR_INSTALLER) || isNewService ? top : cut(path));
    if (!isProxyVariable(path)) continue;
    for (const key of ["apiVersion", "kind"]) if (mapOf(wanted.at(top)).kind) copy([...top, key]);
    copy(path);
  }
  const target = minorOf(wanted.kubernetesVersions.kubelet ?? "");
  for (const component of COMPONENTS) {
    const [was, is] = [flagsOf(running, component), flagsOf(wanted, component)];
    // A flag that gives way to another has to stay until that one comes, unless the new version refuses it.
    const isReplaced = Object.keys(is).some((flag) => !(flag in was));
    dropArguments(draft, component, running, wanted, (since = Infinity) => !isReplaced || since <= target);
  }
  return draft.config;

  /** Up to the first key that one side lacks, so that an entry which goes leaves no empty shell. */
  function cut(path: ConfigPath): ConfigPath {
    const prefixes = path.map((_, index) => path.slice(0, index + 1)).filter((one) => isAt(one, ...FOR_INSTALLER));
    return prefixes.find((one) => running.at(one) === undefined || wanted.at(one) === undefined) ?? path;
  }
}

/** The whole wanted config, but for the images that run now and for the arguments that those may not know. */
export function configOnRunningImages(running: MachineConfig, wanted: MachineConfig): MachineConfig {
  const draft = new ConfigDraft(wanted);
  for (const setting of ["installerImage", ...Object.values(KUBERNETES_IMAGES)] as const) {
    const place = placesOf(setting).find((one) => wanted.at(one) !== undefined);
    if (place) draft.set(place, running.get(setting) ?? wanted.at(place));
  }
  for (const component of COMPONENTS) {
    const [from, to] = [running, wanted].map((one) => one.kubernetesVersions[component.replace("kube-", "")]);
    if (from !== to) dropArguments(draft, component, wanted, running, () => true);
  }
  return draft.config;
}

/** Drops the flags, gates and plugins that `own` has and `other` lacks. `mayGo` hears which Kubernetes refuses each. */
function dropArguments(
  draft: ConfigDraft,
  component: Component,
  own: MachineConfig,
  other: MachineConfig,
  mayGo: (refusedSince?: number) => boolean,
): void {
  const nameOf = (item: string) => item.split("=")[0]!.replace(/^kube:/, "");
  const refusedSince = (item: string) =>
    gateRemovedIn(nameOf(item)) ?? gateLockedIn(nameOf(item), /=\s*true$/i.test(item)) ?? pluginRemovedIn(item);
  const kept = flagsOf(other, component);
  for (const place of placesOf(COMPONENT_ARGS[component])) {
    for (const [flag, value] of Object.entries(mapOf(own.at(place)))) {
      if (!LISTS.includes(flag)) {
        if (!(flag in kept) && mayGo(flagRemovedIn(component, flag))) draft.set([...place, flag], undefined);
        continue;
      }
      const [items, names] = [itemsOf([value].flat().join()), itemsOf(kept[flag]).map(nameOf)];
      const left = items.filter((item) => names.includes(nameOf(item)) || !mayGo(refusedSince(item)));
      if (left.length < items.length) draft.set([...place, flag], left.join() || undefined);
    }
  }
  const file = GATE_FILES[component];
  for (const place of file ? placesOf(file) : []) {
    for (const [gate, value] of Object.entries(mapOf(own.at([...place, "featureGates"])))) {
      const isKept = gate in mapOf(other.map(file!).featureGates);
      if (!isKept && mayGo(refusedSince(`${gate}=${String(value)}`)))
        draft.set([...place, "featureGates", gate], undefined);
    }
  }
}
