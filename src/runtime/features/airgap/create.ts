import { mkdirSync, mkdtempSync, readdirSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { schematicsOf } from "../../spec/installer";
import { describeChart } from "../../spec/releases/chart-source";
import { planRelease } from "../../spec/releases/release-plan";
import type { ReleasePlan } from "../../spec/releases/release-plan";
import type { Spec } from "../../spec/schema";
import { InputError } from "../../support/errors";
import { withPrivateDirectory } from "../../support/private-files";
import { findOnPath } from "../../support/process";
import { withoutV } from "../../support/versions";
import { Helm } from "../../tools/helm";
import { registerSchematic } from "../../tools/image-factory";
import type { Talosctl } from "../../tools/talosctl/talosctl";
import { fetchChart, renderRelease } from "../helm/charts";
import type { Chart } from "../helm/charts";
import { imagesOfSpec, kubernetesImages, neededSystemImages } from "./airgap-plan";
import type { Bundle } from "./bundle";
import { distinctImages, imagesIn, requireImages } from "./images";
import type { BundleManifest } from "./manifest";
import { pullImages } from "./pull-images";
import type { Mirrors } from "./pull-images";
import { writeBundle } from "./write-bundle";

export interface CollectOptions {
  readonly project: string;
  readonly talosctl: Talosctl;
  /** Paths of charts, for releases with `chart: bundle:NAME`. */
  readonly charts?: readonly string[];
  /** More Kubernetes versions, such as the one that an upgrade starts from. */
  readonly kubernetesVersions?: readonly string[];
}

export interface CreateOptions extends CollectOptions {
  readonly output: string;
  readonly mirrors: Mirrors;
  readonly insecure?: boolean;
  readonly signal: AbortSignal;
  readonly progress: (message: string) => void;
}

/** The spec's patches must be unlocked. */
export function createBundle(spec: Spec, options: CreateOptions): Promise<Bundle> {
  const { output, talosctl, mirrors } = options;
  if (statSync(output, { throwIfNoEntry: false })?.isDirectory()) {
    throw new InputError(`${output} is a folder. Name the bundle's file, such as site.bundle.tar.`);
  }
  mkdirSync(dirname(output), { recursive: true });
  // Beside the bundle, since the system's temporary folder is often too small for the images.
  return withPrivateDirectory(async (directory) => {
    const { files, ...contents } = await collect(spec, options, directory);
    await publishSchematics(spec, mirrors);
    const pulled = await pullImages(talosctl.binary, mirrors, { ...options, ...contents, directory });
    const bundle = await writeBundle(output, contents, new Map([...files, ...pulled]), join(directory, "bundle.tar"));
    requireImages(bundle, contents.images);
    return bundle;
  }, dirname(output));
}

/** The factory builds an installer only for a schematic that it was told of. */
async function publishSchematics(spec: Spec, mirrors: Mirrors): Promise<void> {
  for (const { factory, text } of schematicsOf(spec))
    if (!mirrors.has("*") && !mirrors.has(new URL(factory).host)) await registerSchematic(factory, text);
}

/** All that goes into a bundle, with the charts fetched into `directory` and no image pulled yet. */
export async function collect(spec: Spec, options: CollectOptions, directory: string) {
  const files = binariesOf(spec, options.project);
  const systemImages = await systemImagesOf(options.talosctl, spec.talosVersion);
  const { charts, manifests } = await collectCharts(spec, options, directory, files);
  const images = distinctImages([
    ...neededSystemImages(systemImages, spec.cni),
    ...imagesOfSpec(spec),
    ...(options.kubernetesVersions ?? []).flatMap((version) => kubernetesImages(version, spec.cni)),
    ...manifests.flatMap(imagesIn),
  ]);
  const platforms = spec.airgap?.platforms ?? ["linux/amd64"];
  return { talosVersion: spec.talosVersion, platforms, systemImages, images, charts, files };
}

/** Each Talos release has its own etcd, CoreDNS, flannel and pause, and only the talosctl of that release knows them. */
async function systemImagesOf(talosctl: Talosctl, talosVersion: string): Promise<string[]> {
  const { path, version } = talosctl.binary;
  if (version !== talosVersion) {
    throw new InputError(
      `${path} is talosctl ${version}, which does not know the images of Talos ${talosVersion}. ` +
        `Set TALOS_STACK_TALOSCTL to a talosctl ${talosVersion}.`,
    );
  }
  const listed = (await talosctl.run(["image", "k8s-bundle"])).split("\n").filter(Boolean);
  return listed.filter((image) => !/\/(kubelet|kube-(apiserver|controller-manager|scheduler|proxy)):/.test(image));
}

function binariesOf(spec: Spec, project: string): Map<string, string> {
  const files = new Map<string, string>();
  for (const entry of spec.airgap?.binaries ?? []) {
    const isFile = (path: string) => statSync(path, { throwIfNoEntry: false })?.isFile();
    const path = isFile(resolve(project, entry)) ? resolve(project, entry) : !entry.includes("/") && findOnPath(entry);
    if (!path) throw new InputError(`airgap.binaries names ${entry}, which is neither a file nor a program on PATH.`);
    const name = `bin/${basename(path)}`;
    if (files.has(name)) throw new InputError(`airgap.binaries names two files ${basename(path)}. Rename one.`);
    files.set(name, path);
  }
  return files;
}

async function collectCharts(spec: Spec, options: CollectOptions, directory: string, files: Map<string, string>) {
  const { project, talosctl, charts: extra = [] } = options;
  const charts: BundleManifest["charts"] = [];
  const manifests: string[] = [];
  if (spec.releases.length + extra.length === 0) return { charts, manifests };
  const helm = await Helm.open(talosctl.masker);
  const add = async (chart: Chart, source: string): Promise<Chart> => {
    const { name, version } = chart;
    const path = `charts/${charts.length + 1}/${name}-${version}.tgz`;
    if (charts.some((known) => known.source === source)) return chart;
    files.set(path, await packaged(helm, chart, directory));
    charts.push({ name, version, source, path });
    return chart;
  };
  const given: Chart[] = [];
  for (const reference of extra) {
    const chart = await fetchChart(helm, { kind: "path", reference }, { directory, project });
    given.push(await add(chart, `bundle:${chart.name} ${chart.version}`));
  }
  for (const release of spec.releases.map((entry) => planRelease(entry, project))) {
    const chart =
      release.chart.kind === "bundle"
        ? givenChart(release, given)
        : await add(await fetchChart(helm, release.chart, { directory, project }), describeChart(release.chart));
    manifests.push(await renderRelease(helm, release, chart, spec.kubernetesVersion));
  }
  return { charts, manifests };
}

function givenChart({ chart: { reference, version } }: ReleasePlan, given: readonly Chart[]): Chart {
  const chart = given.find(
    (one) => one.name === reference && withoutV(version ?? one.version) === withoutV(one.version),
  );
  if (chart) return chart;
  throw new InputError(`A release takes bundle:${reference} ${version ?? ""}`.trim() + ". Pass it with --chart PATH.");
}

async function packaged(helm: Helm, { path }: Chart, directory: string): Promise<string> {
  if (statSync(path).isFile()) return path;
  const destination = mkdtempSync(join(directory, "chart-"));
  await helm.run(["package", path, `--destination=${destination}`]);
  return join(destination, readdirSync(destination)[0]!);
}
