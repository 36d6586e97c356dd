// What no patch may take from a node: its versions, its role, and what makes it part of this cluster.
import { basename } from "node:path";
import { CLUSTER_KEYS } from "../../talos/cluster-keys";
import { runningComponents } from "../../talos/components";
import { KUBERNETES_IMAGES } from "../../talos/machine-config";
import type { MachineConfig } from "../../talos/machine-config";
import { placesOf } from "../../talos/setting-places";
import type { Patch } from "../patches";
import type { ConfigFinding, Rendering } from "./finding";

/** `adopt` and `convert` change no node, so they keep the old installer that talosctl upgrade leaves in a config. */
const ADOPTED_INSTALLER = "90-installer.yaml";

/** Upgrades go by the spec. A patch that says otherwise would be undone by the next one, or block it. */
export function overrides(before: MachineConfig, after: MachineConfig, patches: readonly Patch[]): string[] {
  const { installerImage } = after;
  const keepsInstaller =
    installerImage === undefined ||
    installerImage === before.installerImage ||
    patches.some(({ source, text }) => basename(source) === ADOPTED_INSTALLER && text.includes(installerImage));
  const moved = Object.entries(after.kubernetesVersions).filter(
    ([name, version]) => version !== (before.kubernetesVersions[name] ?? version),
  );
  return [
    ...(keepsInstaller ? [] : ["it changes the installer image"]),
    ...moved.map(([name]) => `it changes the Kubernetes version in the ${name} image`),
    ...(after.role === before.role ? [] : ["it changes the machine's type"]),
  ];
}

export function* losses(rendering: Rendering): Iterable<ConfigFinding> {
  yield* lostVersions(rendering);
  const { unpatched, config } = rendering;
  if (config.textOf("machineType") === "init") {
    const message =
      "A patch makes the machine's type init, which founds an etcd cluster of its own beside the one that the up bootstraps.";
    yield {
      paths: placesOf("machineType"),
      message,
      fix: "Take machine.type out of the patch.",
      phrase: "machine.type init",
    };
  }
  for (const { name, settings, read } of CLUSTER_KEYS) {
    const kept = read(config);
    if (read(unpatched).every((value) => kept.includes(value))) continue;
    // These two serve only discovery, which a cluster can do without.
    if (kept.length === 0 && name.startsWith("the cluster")) continue;
    yield {
      paths: placesOf(...settings),
      message: `A patch ${kept.length === 0 ? "removes" : "replaces"} ${name}, which the stack's secrets decide for all nodes.`,
      fix: "Take it out of the patch. To use secrets of your own, run talos-stack secrets import.",
      phrase: `replace ${name}`,
    };
  }
}

function* lostVersions({ spec, node, unpatched, config }: Rendering): Iterable<ConfigFinding> {
  for (const [component, setting] of Object.entries(KUBERNETES_IMAGES)) {
    const image = unpatched.kubernetesImages[component];
    if (image === undefined || config.kubernetesImages[component] !== undefined) continue;
    if (!runningComponents(config).some((running) => running.endsWith(component))) continue;
    const [document, field] = placesOf(setting).map((place) => place.join("."));
    const pin = `Set ${config.hasDocument(setting) ? document : field} to ${image} in a later patch, and raise it with kubernetesVersion.`;
    const isMeantOff = component === "proxy" && unpatched.hasDocument("proxy") && config.get("proxy") === undefined;
    yield {
      paths: placesOf(setting),
      message: isMeantOff
        ? "A patch deletes KubeProxyConfig. That does not turn kube-proxy off: Talos then runs its default one, whatever kubernetesVersion says."
        : `A patch removes the ${component} image, so kubernetesVersion ${spec.kubernetesVersion} no longer decides which one runs.`,
      fix: isMeantOff ? "To run no kube-proxy, keep the document and give it enabled: false." : pin,
      phrase: `unpin ${component}`,
    };
  }
  if (unpatched.installerImage === undefined || config.installerImage === unpatched.installerImage) return;
  const paths = placesOf("installerImage");
  if (config.installerImage !== undefined) {
    const message = `A reinstall would use the installer ${config.installerImage}, and not ${node.installerImage}.`;
    yield { paths, message, fix: `Delete ${ADOPTED_INSTALLER} and run pulumi up, which reboots nothing.` };
    return;
  }
  const message = `A patch removes the installer image ${node.installerImage}, so talosVersion and image do not decide what is installed.`;
  // A machine that was written from a disk image needs no install section.
  const installs = config.get("install") !== undefined;
  yield {
    paths,
    message,
    fix: "Have the patch change only the keys that it needs.",
    ...(installs && { phrase: "unpin installer" }),
  };
}
