import { distanceFromTarget } from "../runtime/operations/upgrade-talos";
import { schematicText } from "../runtime/spec/installer";
import { specSchema } from "../runtime/spec/schema";
import { InputError } from "../runtime/support/errors";
import { sha256 } from "../runtime/support/json";
import { parseVersion } from "../runtime/support/versions";
import { schematicIdOf, tagOf } from "../runtime/talos/image-names";
import type { LiveNode } from "./live-node";

const DEFAULT_IMAGE = specSchema.shape.image.parse({});

/**
 * The installer that a node runs, without its tag where that follows `talosVersion`. Its config is only a hint:
 * `talosctl upgrade` leaves it alone, and an upgrade to the wrong image would strip the node of its extensions.
 */
export async function installerOf(node: LiveNode): Promise<string> {
  const { config, schematic, version, client } = node;
  const configured = config.installerImage ?? "";
  const followsVersion = parseVersion(tagOf(configured) ?? "") !== undefined && !configured.includes("@");
  const isSuffixed = followsVersion && tagOf(configured)!.startsWith(`${version}-`);
  const named = followsVersion && !isSuffixed ? configured.replace(/:[\w.-]+$/, "") : configured;
  const isBuilt = schematic !== "none" && schematic !== sha256(schematicText(DEFAULT_IMAGE));

  const id = schematicIdOf(configured);
  const isStock = /^ghcr\.io\/siderolabs\/installer\b/.test(configured);
  const factory = `${new URL(DEFAULT_IMAGE.factory).host}/${node.platform}-installer${node.secureBoot ? "-secureboot" : ""}`;
  const candidates = [
    ...(configured && !(isStock && isBuilt) ? [id ? named.replace(id, schematic) : named] : []),
    `${factory}/${schematic}`,
  ].filter((image) => !image.includes("/none"));
  for (const candidate of candidates) {
    const image = tagOf(candidate) || candidate.includes("@") ? candidate : `${candidate}:${version}`;
    if (image === configured && !id) return candidate;
    if (
      schematicIdOf(image) === schematic ||
      !(await distanceFromTarget(client, { version, image }, { confirmed: () => false }))
    )
      return candidate;
  }
  throw new InputError(
    `${client.label} runs Talos ${version} with extensions that no Image Factory built, and its config names ` +
      `${configured || "no installer"}. Set machine.install.image to the image that it runs, and run this again.`,
  );
}
