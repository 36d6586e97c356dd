// Draws docs/undo.svg for the README: what `pulumi up` prints when a patch breaks a simulated node.
import { writeFileSync } from "node:fs";
import path from "node:path";
import { startSimulator } from "../simulator/simulator";
import { CHECKOUT } from "../support/checkout";
import { clusterProject } from "../support/cluster";
import { Workspace } from "../support/workspace";
import { announce } from "../toolchain/tools";

const PATCH_FILE = "patches/all/kubelet.yaml";
const PATCH = '{ apiVersion: v1alpha1, kind: KubeletConfig, extraArgs: { bogus: "true" } }';
const COLUMNS = 120;
const CELL = { width: 8.4, height: 19 };
const MARGIN = 16;

async function record(): Promise<string[]> {
  const [simulator, workspace] = [await startSimulator({ controlPlanes: 1, workers: 1 }), new Workspace()];
  try {
    const project = await clusterProject(workspace, simulator);
    await project.initStack("prod");
    await project.up();
    await simulator.settled();
    project.write({ [PATCH_FILE]: `${PATCH}\n` });
    const { stdout } = await project.tryUp("--suppress-progress", "--suppress-outputs");
    if (!stdout.includes("has its former one back")) throw new Error(`The config was not taken back:\n${stdout}`);
    const printed = stdout.replaceAll(workspace.root, "~").trimEnd().split("\n");
    // Without a terminal, Pulumi first prints line by line what it then repeats under this heading.
    const summary = printed.slice(printed.indexOf("Diagnostics:"));
    return [`$ cat ${PATCH_FILE}`, PATCH, "$ pulumi up --yes --skip-preview", "…", ...summary];
  } finally {
    await workspace.remove();
    await simulator.stop();
  }
}

function draw(lines: string[]): string {
  const row = new RegExp(`.{1,${COLUMNS}}(?: |$)|.{${COLUMNS}}`, "g");
  const rows = lines.flatMap((line) => line.match(row)?.map((text) => text.trimEnd()) ?? "");
  const [width, height] = [COLUMNS * CELL.width + 2 * MARGIN, rows.length * CELL.height + 2 * MARGIN];
  const texts = rows.map((row, index) => {
    const escaped = row.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
    const colour = row.startsWith("$ ") ? "#8fd694" : "#e6e6e6";
    return `<text x="${MARGIN}" y="${MARGIN + (index + 0.75) * CELL.height}" fill="${colour}" xml:space="preserve">${escaped}</text>`;
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="monospace" font-size="14">`,
    `<rect width="100%" height="100%" rx="8" fill="#1d1f23"/>`,
    ...texts,
    "</svg>\n",
  ].join("\n");
}

record().then(
  (lines) => writeFileSync(path.join(CHECKOUT, "docs", "undo.svg"), draw(lines)),
  (error: Error) => {
    announce(error.message);
    process.exitCode = 1;
  },
);
