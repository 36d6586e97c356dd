import { writeFileSync } from "node:fs";
import { rewriteState } from "../../src/migrate/state";
import { wrapSecret } from "../../src/runtime/tools/pulumi/state";
import { CHECKOUT } from "../support/checkout";
import { migratedProject } from "../support/migrated-project";
import { OldState } from "../support/old-state";
import { referenceStack } from "../support/pulumiverse-state";
import { succeeds } from "../support/run";
import { Workspace } from "../support/workspace";
import { bareProgram } from "./bare-program";
import { FLOOR, row, sideBySide } from "./measure";

type Reference = Awaited<ReturnType<typeof referenceStack>>;

const OPTIONS = { organization: "organization" };
const MEASURE_MEMORY = `
const { rewriteState } = require(process.argv[1] + "/lib/migrate/state");
const state = JSON.parse(require("fs").readFileSync(process.argv[2], "utf8"));
JSON.stringify(rewriteState(state, ${JSON.stringify(OPTIONS)}).state);
console.log(process.resourceUsage().maxRSS);`;

/** A fifth of the resources are applies. Each has a machine that is fed its config, a child and two dependants. */
export function largeState({ credentials, configs }: Reference, resources: number): string {
  const old = new OldState(credentials);
  const secrets = old.secrets("secrets");
  for (let index = 0; old.resources.length < resources; index++) {
    const config = `${configs[index < 5 ? "cp-1" : "w-1"]}---\napiVersion: v1alpha1\nkind: KmsgLogConfig\nname: n${index}\n`;
    const machine = old.consumer(`vm-${index}`, wrapSecret(config), { dependsOn: [secrets] });
    const args = {
      node: `127.1.${index >> 8}.${index & 255}`,
      configPatches: ["machine: {}"],
      onDestroy: { reset: true },
    };
    const apply = old.apply(`node-${index}`, config, args, { dependsOn: [secrets, machine] });
    old.consumer(`child-${index}`, "child", { parent: apply });
    for (const name of ["dns", "probe"]) old.consumer(`${name}-${index}`, name, { dependsOn: [apply] });
  }
  return JSON.stringify(old.export);
}

async function measureRewrite(workspace: Workspace, reference: Reference) {
  const [small, large] = [1250, 5000].map((resources) => largeState(reference, resources));
  const rewrite = (text: string) => () => JSON.stringify(rewriteState(JSON.parse(text), OPTIONS).state);
  const rewritten = rewriteState(JSON.parse(large), OPTIONS).state;
  const [quarter, whole, json, floor] = await sideBySide([
    rewrite(small),
    rewrite(large),
    () => JSON.stringify(JSON.parse(large)),
    () => JSON.parse(large) && JSON.stringify(rewritten),
  ]);
  writeFileSync(workspace.path("large.json"), large);
  const { stdout } = await succeeds(workspace.run(process.execPath, ["-e", MEASURE_MEMORY, CHECKOUT, "large.json"]));
  return [
    row(
      "Parsing, rewriting and printing a state of 5,000 resources, against parsing and printing it",
      whole,
      json,
      3.2,
    ),
    row("Its floor: parsing that state and printing the finished result", floor, json, FLOOR),
    row("That rewrite against four of 1,250 resources", whole, 4 * quarter, 1.25),
    row("Its peak memory", (Number(stdout) * 1024) / 1e6, 512, 1, "MB"),
  ];
}

async function measurePreview(workspace: Workspace, { files, state }: Reference) {
  const migrated = await migratedProject(workspace, files["index.ts"], state);
  const { resources } = (await migrated.exportState()).deployment;
  const count = (kind: string) => resources.filter(({ type }) => type.endsWith(kind)).length;
  const bare = await workspace.project("bare", { "index.ts": bareProgram(count(":Stash"), count(":Command")) });
  await bare.up();
  const projects = [migrated, bare];
  // As `pulumi new typescript` leaves it, and as the programs that migrate have it.
  const tsconfig = files["tsconfig.json"].replace(/,\s*"noCheck": true/, "");
  projects.forEach((project) => project.write({ "tsconfig.json": tsconfig }));
  const [preview, baseline] = await sideBySide(
    projects.map((each) => () => succeeds(each.pulumi(["preview", "--expect-no-changes"]))),
  );
  return row(
    "No-change preview, migrated program of 5 nodes, against as many resources with none of our code",
    preview,
    baseline,
    1.25,
  );
}

export async function benchMigration() {
  const [workspace, reference] = [new Workspace(), await referenceStack()];
  try {
    return [...(await measureRewrite(workspace, reference)), await measurePreview(workspace, reference)];
  } finally {
    await workspace.remove();
  }
}
