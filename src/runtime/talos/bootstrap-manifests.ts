import { parseAllDocuments } from "yaml";
import { recordsOf } from "../support/json";
import { cniOf } from "./components";
import type { MachineConfig } from "./machine-config";
import { placesOf } from "./setting-places";
import type { ConfigPath } from "./setting-places";

export function inlineManifestsOf(config: MachineConfig): { name: string; text: string; path: ConfigPath }[] {
  const section = [...placesOf("inlineManifests").at(-1)!, "contents"];
  return [
    ...recordsOf(config.list("inlineManifests")).map(({ name, contents }) => ({ name, text: contents, path: section })),
    ...config
      .documentsOf("inlineManifests")
      .map(([key, { name, manifest }]) => ({ name, text: manifest, path: [key, "manifest"] })),
  ].flatMap(({ name, text, path }) => (typeof text === "string" ? [{ name: String(name), text, path }] : []));
}

/** What a control plane's config puts into Kubernetes, by names that are no secret: a URL's query may be one. */
export function manifestContents(config: MachineConfig): string[] {
  const urls = [
    ...config.list("externalManifests"),
    ...config.list("cloudProviderManifests"),
    ...config.documentsOf("externalManifests").map(([, { url }]) => url),
    ...config.list("cniManifests"),
  ];
  return [
    ...(config.isOn("proxyEnabled") ? ["kube-proxy"] : []),
    ...(config.isOn("coreDnsEnabled") ? ["CoreDNS"] : []),
    ...(cniOf(config) === "flannel" ? ["flannel"] : []),
    ...urls.map(
      (url) =>
        `the objects of ${String(url)
          .replace(/[?#].*/, "")
          .split("/")
          .at(-1)}`,
    ),
    ...inlineManifestsOf(config).flatMap(({ text }) => objectsIn(text)),
  ];
}

function objectsIn(manifest: string): string[] {
  return parseAllDocuments(manifest, { logLevel: "silent" }).flatMap((document) => {
    const [kind, namespace, name] = [["kind"], ["metadata", "namespace"], ["metadata", "name"]].map((path) => {
      const value = document.getIn(path);
      return typeof value === "string" ? value : undefined;
    });
    return kind && name ? [`${kind} ${namespace ? `${namespace}/` : ""}${name}`] : [];
  });
}
