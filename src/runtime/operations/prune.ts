// What has left the bootstrap manifests may have passed to Helm or GitOps, so only a phrase deletes it.
import { mapLimited } from "../support/concurrency";
import { messageOf } from "../support/errors";
import { NotYet } from "../support/wait";
import { dropFromInventory, entryOf, findObject, readInventory } from "../tools/kubernetes/inventory";
import type { InventoryEntry, ManifestObject } from "../tools/kubernetes/inventory";
import type { NodeClient } from "../tools/talosctl/node-client";
import type { Cluster } from "./cluster";

const MOST_NAMED = 8;

/**
 * After `upgrade-k8s`, deletes each object that has left the manifests and has its phrase, and names the rest. Gives
 * whether Talos keeps a list of them. A failure only warns: nothing is lost by leaving an object where it is.
 */
export async function pruneConfirmed(cluster: Cluster, confirmed: (phrase: string) => boolean): Promise<boolean> {
  const { log } = cluster;
  try {
    const api = await cluster.kubernetes();
    const inventory = await cluster.wait("the list of Talos's manifests", "health", () => readInventory(api));
    if (inventory.length === 0) return false;
    const { pruned, left } = await findDropped(cluster, inventory, confirmed);
    for (const { entry, path, name } of pruned) {
      await api.send("DELETE", `${path}?propagationPolicy=Background`);
      await dropFromInventory(api, entry);
      log.did("Kubernetes", `pruned ${name}`);
    }
    if (left.length > 0) log.warn(describeLeft(left));
  } catch (error) {
    log.warn(`What has left the manifests could not be pruned or listed, and stays in Kubernetes. ${messageOf(error)}`);
  }
  return true;
}

/** What `pruneConfirmed` would do and say, going by the manifests that the control planes have now. It only reads. */
export async function describePruning(cluster: Cluster, confirmed: (phrase: string) => boolean): Promise<string[]> {
  const inventory = await readInventory(await cluster.kubernetes());
  if (inventory.length === 0) return [];
  const { pruned, left } = await findDropped(cluster, inventory, confirmed);
  return [
    ...pruned.map(({ name }) => `${name} has left the manifests, and this update deletes it as confirmed.`),
    ...(left.length > 0 ? [describeLeft(left)] : []),
  ];
}

/** The objects that have left the manifests and still exist: those that have their phrases, and the others' names. */
async function findDropped(
  cluster: Cluster,
  inventory: readonly InventoryEntry[],
  confirmed: (phrase: string) => boolean,
) {
  const api = await cluster.kubernetes();
  const wanted = await wantedObjects(cluster.controlPlanes.filter(({ route }) => !route.skipped));
  const dropped = inventory.filter((entry) => !wanted.some((object) => isObject(entry, object)));
  const found = await mapLimited(dropped, 8, async (entry) => {
    const [path, names] = [(await findObject(api, entry))?.path, namesOf(entry, inventory)];
    const isConfirmed = names.some((name) => confirmed(`prune ${name}`));
    return path === undefined ? [] : { entry, path, name: names[0]!, isConfirmed };
  });
  const left = found.flat().flatMap(({ name, isConfirmed }) => (isConfirmed ? [] : name));
  return { pruned: found.flat().filter(({ isConfirmed }) => isConfirmed), left: left.sort() };
}

/** The objects in the manifests of all control planes, since any one of them would create a deleted object again. */
async function wantedObjects(controlPlanes: readonly NodeClient[]): Promise<ManifestObject[]> {
  const answers = await Promise.all(controlPlanes.map((node) => node.get<ManifestObject[] | null>("manifests")));
  if (answers.some((manifests) => manifests.length === 0)) throw new NotYet("A control plane shows no manifests.");
  return answers.flat().flatMap(({ spec }) => spec ?? []);
}

/** A manifest may give a namespace to an object that has none, and none to one that is in `default`. */
function isObject({ group, kind, namespace, name }: InventoryEntry, object: ManifestObject): boolean {
  const own = entryOf(object);
  const isInNamespace = namespace === "" || namespace === (own.namespace || "default");
  return own.kind === kind && own.group === group && own.name === name && isInNamespace;
}

/** `Kind/name` stands for an object only while no other has that kind and name. */
function namesOf({ kind, namespace, name }: InventoryEntry, inventory: readonly InventoryEntry[]): string[] {
  const short = `${kind}/${name}`;
  if (namespace === "") return [short];
  const hasNamesake = inventory.some(
    (other) => other.kind === kind && other.name === name && other.namespace !== namespace,
  );
  return [...(hasNamesake ? [] : [short]), `${kind}/${namespace}/${name}`];
}

function describeLeft(names: readonly string[]): string {
  const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "";
  return (
    `No longer in the manifests, and still in Kubernetes: ${names.slice(0, MOST_NAMED).join(", ")}${more}. ` +
    "Leave what Helm or GitOps has taken over. Delete the rest with kubectl, or add a phrase such as " +
    `${JSON.stringify(`prune ${names[0]}`)} to confirm for the next sync or Kubernetes upgrade.`
  );
}
