import { specFilesIn } from "../../spec/load";
import { shortStackName } from "../../support/project";
import { loadSettings } from "../../talos/settings";
import { SETTINGS_FILE } from "../../talos/talosctl-pin";

/**
 * Warns when several stacks would read cluster.yaml for lack of a spec of their own, since they would then manage the
 * same machines.
 */
export function sharedSpecWarnings(stack: string, file: string, directory: string): string[] {
  const files = specFilesIn(directory);
  const listed = loadSettings(directory).answers?.stacks;
  if (!Array.isArray(listed) || files.some((entry) => entry.file === file && entry.stack !== undefined)) return [];
  const key = (name: unknown) => shortStackName(String(name)).toLowerCase();
  const withOwnFile = files.flatMap((entry) => (entry.stack === undefined ? [] : key(entry.stack)));
  const others = listed.filter((name) => key(name) !== key(stack) && !withOwnFile.includes(key(name)));
  if (others.length === 0) return [];
  const short = shortStackName(stack);
  const unlisted = listed.some((name) => key(name) === key(stack)) ? "" : ` is not listed in ${SETTINGS_FILE}, and`;
  return [
    `Stack ${short}${unlisted} reads ${file}. So would ${others.join(" and ")}, and these stacks would then manage the same machines. ` +
      `If a node refuses this stack's certificate, do not reset it: it may belong to another stack. Give each further stack its own ` +
      `cluster.STACK.yaml, or correct answers.stacks in ${SETTINGS_FILE}.`,
  ];
}
