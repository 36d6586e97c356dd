import { mapLimited } from "../runtime/support/concurrency";
import { InputError } from "../runtime/support/errors";
import type { SecretsBundle } from "../runtime/talos/pki/secrets-bundle";
import { type ConfigPath, isAt } from "../runtime/talos/setting-places";
import { secretsOfConfig } from "../runtime/tools/talosctl/configs";
import { type ClusterKeys, differingSecrets, withOneEncryptionKey } from "../runtime/tools/talosctl/secrets-file";
import type { Talosctl } from "../runtime/tools/talosctl/talosctl";
import { installerOf } from "./derive-installer";
import { type DerivedProject, deriveProject } from "./derive-project";
import type { AdoptedNode } from "./derive-spec";
import { discoverNodes, type Leads } from "./discovery";
import type { Inheritance } from "./inheritance";
import { isInstallerEdit, isKubernetesImage, pathsSetBy } from "./patch-files";
import { upgradeControllerNotes } from "./upgrade-controllers";

export interface InspectedCluster extends DerivedProject {
  readonly bundle: SecretsBundle;
  /** What the operator should know before relying on the project. */
  readonly notes: readonly string[];
}

export type Hints = Omit<Leads, "gateways">;

const isInstallDisk = (path: ConfigPath) =>
  isAt(path, "installDiskPath", "installDiskSelector", "installDiskExpression");

/** Reads a running cluster, and works out the project that describes it. It changes nothing anywhere. */
export async function inspectCluster(
  talosctl: Talosctl,
  keys: ClusterKeys,
  hints: Hints,
  inherited: Inheritance = {},
): Promise<InspectedCluster> {
  const notes: string[] = [];
  const leads = { ...hints, gateways: keys.endpoints.length > 0 ? keys.endpoints : keys.nodes };
  const live = await discoverNodes(talosctl, keys.credentials, leads, (note) => notes.push(note));
  const controllers = upgradeControllerNotes(live[0]!.client);
  const nodes = await mapLimited(live, 4, async (node): Promise<AdoptedNode> => {
    const { address, endpoint } = node.client.route;
    const { name, onRemove } = inherited.nodes?.get(address) ?? {};
    const known = inherited.schematics?.get(node.schematic);
    return {
      ...{ ...node, address, endpoint, onRemove, installer: await installerOf(node) },
      name: name && !node.config.textOf("hostname") ? name : node.name,
      schematicText: node.schematicText ?? known?.text,
      factory: known?.factory,
    };
  });
  const twin = nodes.find(({ name }, index) => nodes.findIndex((other) => other.name === name) !== index);
  if (twin) throw new InputError(`Two nodes are named ${twin.name}. Give one another hostname, and run this again.`);

  // The nodes are right wherever the file is not, as after a rotation of the Kubernetes CA.
  const held = await secretsOfConfig(talosctl, nodes[0]!.config.text);
  const stale = keys.bundle ? differingSecrets(keys.bundle, held) : [];
  if (stale.length > 0)
    notes.push(`The given secrets are out of date in ${stale.join(", ")}. The stack gets those of ${nodes[0]!.name}.`);
  const bundle = withOneEncryptionKey(held);

  const project = await deriveProject(talosctl, bundle, nodes, inherited);
  return {
    ...project,
    bundle,
    notes: [...notes, ...(project.kept?.notes ?? []), ...notesOn(project, nodes), ...(await controllers)],
  };
}

function notesOn({ edits, spec }: DerivedProject, nodes: readonly AdoptedNode[]): string[] {
  const about = (names: readonly { name: string }[], text: string) =>
    names.length > 0 ? [`${names.map(({ name }) => name).join(", ")}: ${text}`] : [];
  return [
    ...about(
      edits.filter((node) => node.edits.some(isInstallerEdit)),
      "the config names another installer than the node runs. After the first up, delete their 90-installer.yaml below patches/.",
    ),
    ...about(
      edits.filter((node) => node.edits.flatMap(pathsSetBy).some(isKubernetesImage)),
      "patches name Kubernetes images of their own. Raise their tags whenever you raise kubernetesVersion.",
    ),
    ...about(
      edits.filter((node) => node.edits.flatMap(pathsSetBy).some(isInstallDisk)),
      "patches choose the install disk, and override installDisk in cluster.yaml. Check them before you add a node.",
    ),
    ...about(
      nodes.filter(({ config }) => config.textOf("machineType") === "init"),
      "machine.type is init, which founds a second cluster if its disk is ever wiped. After the first up, remove that from its patch.",
    ),
    ...(spec.installerImage === "ghcr.io/siderolabs/installer"
      ? [
          "installerImage is the plain installer, which ends with Talos 1.13. Remove the key before you go further, to use the Image Factory's.",
        ]
      : []),
  ];
}
