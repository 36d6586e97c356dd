import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "../support/checkout";
import { succeeds } from "../support/run";
import { Workspace } from "../support/workspace";
import { row, sideBySide } from "./measure";

export async function benchScaffolding() {
  const workspace = new Workspace();
  let serial = 0;
  const scaffold = () => succeeds(workspace.generator([`lab-${++serial}`, "--yes", "--no-install", "--no-git"]));
  const projen = () => {
    const cwd = workspace.path(`projen-${++serial}`);
    mkdirSync(cwd);
    const args = [join(CHECKOUT, "node_modules/projen/bin/projen"), "new", "typescript", "--no-post", "--no-git"];
    return succeeds(workspace.run(process.execPath, args, { cwd }));
  };
  const update = () => succeeds(workspace.generator(["update", "lab-1", "--no-install"]));
  try {
    const [scaffolding, baseline, updating] = await sideBySide([scaffold, projen, update], 7);
    return [
      row("Scaffolding, against `projen new typescript`", scaffolding, baseline, 0.5),
      row("An `update` with nothing to do, against scaffolding", updating, scaffolding, 1),
    ];
  } finally {
    await workspace.remove();
  }
}
