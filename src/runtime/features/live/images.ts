// Whether the installers that a plan needs exist, asked from here and of nothing but their factory or registry.
import { imageOf } from "../../spec/installer";
import type { NodePlan } from "../../spec/node-plan";
import type { Spec } from "../../spec/schema";
import type { Plan } from "../../stack/plan/plan";
import { messageOf } from "../../support/errors";
import { factoryList } from "../../tools/image-factory";
import { isPublished } from "../../tools/registry";

const PATIENCE_MS = 5_000;

/**
 * A node may have a mirror or a login that this machine lacks. So a registry that does not answer is only reported as a
 * doubt.
 */
export async function imageFindings(plan: Plan, spec: Spec, nodes: readonly NodePlan[]) {
  const needing = nodes.filter(({ name }) => plan.nodes.some((one) => one.name === name && (one.talos ?? one.install)));
  // A bundle has its own check.
  const distinct = spec.airgap ? [] : [...new Map(needing.map((node) => [node.installerImage, node])).values()];
  const doubts: string[] = [];
  const findings = await Promise.all(
    distinct.map((node) =>
      findingsOf(spec, node).catch((error: unknown) => {
        doubts.push(`Whether ${node.installerImage} exists could not be checked from here: ${messageOf(error)}`);
        return [];
      }),
    ),
  );
  return { findings: [...new Set(findings.flat())], doubts };
}

async function findingsOf(spec: Spec, { name, talosVersion, installerImage }: NodePlan): Promise<string[]> {
  const image = imageOf(spec, spec.nodes[name]);
  if (!image)
    return (await isPublished(installerImage, PATIENCE_MS)) ? [] : [`The installer ${installerImage} does not exist.`];
  if (!(await factoryList<string>(image.factory, "versions", PATIENCE_MS)).includes(talosVersion))
    return [`The Image Factory has no Talos ${talosVersion}.`];
  if (image.extensions.length === 0) return [];
  const path = `version/${talosVersion}/extensions/official`;
  const known = (await factoryList<{ name: string }>(image.factory, path, PATIENCE_MS)).map((one) => one.name);
  return image.extensions
    .filter((extension) => !known.includes(extension))
    .map((extension) => `The Image Factory has no extension ${extension} for Talos ${talosVersion}.`);
}
