import { compareVersions } from "../runtime/support/versions";
import { CHANGELOG, readOwnFile } from "./own-package";

/** The changelog's upgrade steps for a project whose runtime is of `version`, from the oldest release to the newest. */
export function upgradeStepsSince(version: string, changelog = readOwnFile(CHANGELOG)): string[] {
  const [, ...releases] = changelog.replaceAll("\r\n", "\n").split(/^## /m);
  return releases
    .filter((text) => text.startsWith("Unreleased") || compareVersions(text.split(/\s/, 1)[0]!, version) > 0)
    .reverse()
    .flatMap((text) => text.split(/^### /m).filter((section) => section.startsWith("Upgrade steps")))
    .flatMap((section) => section.split(/^- /m).slice(1))
    .map((step) => step.trim().replace(/\s*\n\s*/g, " "));
}
