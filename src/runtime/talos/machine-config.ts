import { parseAllDocuments } from "yaml";
import { isRecord, mapOf, stableJson, textsOf } from "../support/json";
import { kubernetesCasOf } from "./cluster-keys";
import { tagOf } from "./image-names";
import type { Role } from "./node";
import { isDocumentKey, kindOf, placesOf } from "./setting-places";
import type { ConfigPath } from "./setting-places";
import { SETTINGS } from "./setting-table";
import type { SettingName } from "./setting-table";

export interface ConfigChange {
  /** Starts with `machine` or `cluster`, or else with a document's kind and name, such as `VolumeConfig/STATE`. */
  readonly path: readonly string[];
  readonly before?: unknown;
  readonly after?: unknown;
}

/** Some Talos versions write these when they are empty and others leave them out. */
const EMPTY_MEANS_ABSENT = /^machine\.(network|certSANs|registries)$/;

export const KUBERNETES_IMAGES = {
  kubelet: "kubeletImage",
  apiserver: "apiServerImage",
  "controller-manager": "controllerManagerImage",
  scheduler: "schedulerImage",
  proxy: "proxyImage",
} as const satisfies Record<string, SettingName>;

/** A machine config as data, since its text differs in comments and order by whoever wrote it last. */
export class MachineConfig {
  readonly tree: Record<string, unknown> = {};

  constructor(readonly text: string) {
    for (const document of parseAllDocuments(text, { logLevel: "silent" })) {
      const data: unknown = document.toJS();
      if (!isRecord(data)) continue;
      const { kind, name } = data;
      if (typeof kind !== "string") Object.assign(this.tree, data);
      else this.tree[typeof name === "string" ? `${kind}/${name}` : kind] = data;
    }
  }

  /** A setting's value, wherever this config keeps it. For a list of named documents, see `documentsOf`. */
  get(name: SettingName): unknown {
    return this.valuesOf(name)[0];
  }

  textOf(name: SettingName): string | undefined {
    return textsOf(this.valuesOf(name))[0];
  }

  list(name: SettingName): unknown[] {
    return this.valuesOf(name).flat();
  }

  texts(name: SettingName): string[] {
    return textsOf(this.list(name));
  }

  /** Where both layouts have a key, the document wins. */
  map(name: SettingName): Record<string, unknown> {
    return Object.fromEntries(
      this.valuesOf(name)
        .toReversed()
        .flatMap((value) => Object.entries(mapOf(value))),
    );
  }

  /** For a setting that is on unless a field says `disabled: true`, or a document `enabled: false`. */
  isOn(name: SettingName): boolean {
    return placesOf(name).every((place) => this.at(place) !== !isDocumentKey(place[0]!));
  }

  /** The documents that can hold a setting, each with its key in `tree`. */
  documentsOf(name: SettingName): [key: string, document: Record<string, unknown>][] {
    const tops = SETTINGS[name].documents.map((place) => place.split(".")[0]);
    return Object.entries(this.tree).flatMap(([key, data]) =>
      isRecord(data) && (tops.includes(key) || tops.includes(kindOf(key))) ? [[key, data]] : [],
    );
  }

  /** Whether this config has the setting in the newer layout. */
  hasDocument(name: SettingName): boolean {
    return this.documentsOf(name).length > 0;
  }

  private valuesOf(name: SettingName): unknown[] {
    return placesOf(name)
      .map((place) => this.at(place))
      .filter((value) => value !== undefined && value !== null);
  }

  at(path: ConfigPath): unknown {
    return path.reduce<unknown>((value, key) => (isRecord(value) ? value[key] : undefined), this.tree);
  }

  /** The value at the first of these dotted paths that has any. It knows no layouts, so prefer `get`. */
  valueAt(...paths: string[]): unknown {
    return paths.map((path) => this.at(path.split("."))).find((value) => value !== undefined && value !== null);
  }

  documents(kind: string): Record<string, unknown>[] {
    return Object.values(this.tree)
      .filter(isRecord)
      .filter((document) => document.kind === kind);
  }

  get nodeLabels(): Record<string, string> {
    return this.textsByKey("nodeLabels");
  }

  /** By key, as `value:Effect` or `Effect`. */
  get nodeTaints(): Record<string, string> {
    return this.textsByKey("nodeTaints");
  }

  private textsByKey(name: SettingName): Record<string, string> {
    const entries = Object.entries(this.map(name));
    return Object.fromEntries(entries.map(([key, value]) => [key, String((value as string | null) ?? "")]));
  }

  get role(): Role {
    return /^(controlplane|init)$/.test(this.textOf("machineType") ?? "") ? "controlplane" : "worker";
  }

  get installerImage(): string | undefined {
    return this.textOf("installerImage");
  }

  /** By component. */
  get kubernetesImages(): Record<string, string> {
    const images = Object.entries(KUBERNETES_IMAGES).map(
      ([component, setting]) => [component, this.textOf(setting)] as const,
    );
    return Object.fromEntries(images.filter((entry): entry is [string, string] => entry[1] !== undefined));
  }

  /** By component, without variants such as `-slim`. */
  get kubernetesVersions(): Record<string, string> {
    const versionOf = (image: string) =>
      /^v\d+\.\d+\.\d+(-(alpha|beta|rc)\.\d+)?/.exec(tagOf(image) ?? "")?.[0] ?? image;
    return Object.fromEntries(
      Object.entries(this.kubernetesImages).map(([component, image]) => [component, versionOf(image)]),
    );
  }

  /** The certificates of the CAs that it names, as base64 of PEM. */
  get authorities(): Record<"Talos" | "Kubernetes" | "etcd", string | undefined> {
    return { Talos: this.textOf("talosCa"), Kubernetes: kubernetesCasOf(this)[0], etcd: this.textOf("etcdCa") };
  }

  /** What applying `next` would change. A list counts as one value. */
  changesTo(next: MachineConfig): ConfigChange[] {
    return changesBetween(this.tree, next.tree);
  }
}

export function changesBetween(before: unknown, after: unknown): ConfigChange[] {
  return [...compare(before, after, [])];
}

function* compare(before: unknown, after: unknown, path: readonly string[]): Iterable<ConfigChange> {
  const hasKeys = (value: unknown) => isRecord(value) && Object.keys(value).length > 0;
  const isTree = (value: unknown) => isRecord(value) || value === undefined || value === null;
  if (isTree(before) && isTree(after) && (hasKeys(before) || hasKeys(after))) {
    const [a, b] = [before ?? {}, after ?? {}] as [Record<string, unknown>, Record<string, unknown>];
    for (const key of new Set([...Object.keys(a), ...Object.keys(b)])) yield* compare(a[key], b[key], [...path, key]);
    return;
  }
  const canonical = (value: unknown) => {
    const json = stableJson(value ?? null);
    return json === "[]" || (json === "{}" && EMPTY_MEANS_ABSENT.test(path.join("."))) ? "null" : json;
  };
  if (canonical(before) !== canonical(after)) yield { path, before, after };
}

/** Paths only, since the values may be secret. */
export function listPaths(changes: readonly ConfigChange[]): string {
  const paths = changes.map(({ path }) => path.join("."));
  return paths.slice(0, 8).join(", ") + (paths.length > 8 ? ` and ${paths.length - 8} more` : "");
}
