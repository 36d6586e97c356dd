import YAML from "yaml";
import { encode, toStruct, type Message } from "../api/protocol";
import type { Item } from "../api/resource-kinds";
import type { SimulatedNode } from "../node";
import type { Reply } from "./backend";
import type { ObjectStore } from "./object-store";

/** The bootstrap manifests that `upgrade-k8s` syncs. Of all that Talos renders, only inline ConfigMaps are here. */
export function manifests({ config, isControlPlane }: SimulatedNode): Item[] {
  if (!config || !isControlPlane) return [];
  const documents = config.documents.filter(({ kind }) => kind === "KubeInlineManifestConfig");
  return [...(config.cluster.inlineManifests ?? []), ...documents].map(({ name, contents, manifest }) => {
    const objects = YAML.parseAllDocuments(contents ?? manifest)
      .map((document) => document.toJS())
      .filter((object) => object?.kind === "ConfigMap");
    const items = objects.map((object) => ({ object: toStruct(object) }));
    return { id: `99-${name}`, spec: objects, proto: encode("cosi.resource.ManifestSpec", { items }) };
  });
}

/** Creates or merges, with no field managers. */
export function serverSideApply(store: ObjectStore, url: string, object: Message): Reply {
  const { pathname, searchParams } = new URL(url, "https://kubernetes");
  const current = store.request("GET", pathname);
  if (searchParams.has("dryRun")) {
    const kept = current.status === 200 ? current.body.metadata : {};
    return { status: 200, body: { ...object, metadata: { ...kept, ...object.metadata } } };
  }
  if (current.status === 200) return store.request("PATCH", pathname, object);
  return store.request("POST", pathname.replace(/\/[^/]+$/, ""), object);
}
