// A recovery gives a machine the config of its last update, which has what the program sets in code.
import type { ConfiguredNode } from "../../stack/read";
import { InputError } from "../../support/errors";
import { stableJson } from "../../support/json";
import { MachineConfig } from "../../talos/machine-config";

/** Its `render` refuses a config that would erase another disk, or install another image, than the files name. */
export function asLastSent(node: ConfiguredNode, renderSent: ConfiguredNode["render"] | undefined): ConfiguredNode {
  if (!renderSent) return node;
  const render: ConfiguredNode["render"] = async (talosctl) => {
    const sent = await renderSent(talosctl);
    if (node.pending) requireSameInstall(node.route.name, sent, await node.render(talosctl));
    return sent;
  };
  return { ...node, render };
}

/** An edit cannot be told from a value that the program overrides, and either guess could erase the wrong disk. */
function requireSameInstall(name: string, sent: string, inFiles: string): void {
  const [before, now] = [installOf(sent), installOf(inFiles)];
  const differences = (["install disk", "installer"] as const)
    .filter((what) => before[what] !== now[what])
    .map((what) => `The last update gave ${name} the ${what} ${before[what]}, and the files name ${now[what]}.`);
  if (differences.length === 0) return;
  const advice =
    "Nothing was changed. To install what the files name, pass --edited. To install what the last update had, " +
    "write that in the spec, or pass --applied, which does not read the spec.";
  throw new InputError([...differences, advice].join("\n"));
}

function installOf(text: string) {
  const config = new MachineConfig(text);
  const selector = config.get("installDiskSelector");
  const disk =
    config.textOf("installDiskExpression") ?? (selector ? stableJson(selector) : config.textOf("installDiskPath"));
  return { "install disk": disk ?? "(none)", installer: config.installerImage ?? "(none)" };
}
