import { expect, it } from "vitest";
import { CHECKOUT } from "../support/checkout";
import { run, succeeds } from "../support/run";

const OPTIONAL =
  /node_modules\/(@marcbachmann|age-encryption|proper-lockfile)\/|tar\/dist\/commonjs\/header|\/enrolment\/|\/airgap\/(bundle|check)|\/tools\/helm\.js|\/releases\/release-plan\.js|\/age\/passphrase-cipher\.js/;

it.each(["index.js", "steps/dispatch.js", "cli/main.js"])("%s loads no optional part by itself", async (entry) => {
  const script = `process.on("exit", () => console.log(Object.keys(require.cache).join("\\n")));
    process.argv.splice(1, Infinity, "--help");
    require("./lib/runtime/${entry}")`;
  const loaded = (await succeeds(run(process.execPath, ["-e", script], { cwd: CHECKOUT }))).stdout.split("\n");
  expect(loaded).toContain(`${CHECKOUT}/lib/runtime/${entry}`);
  expect(loaded.filter((file) => OPTIONAL.test(file.replace(CHECKOUT, "")))).toEqual([]);
});

it.each([
  ["TalosCluster, loadClusterSpec", "program/cluster/", "program/compat/"],
  ["machine, cluster, client, imagefactory, Provider", "program/compat/", "program/cluster/"],
])("loads only the API of %s", async (names, used, unused) => {
  const script = `const { ${names} } = require("./lib/runtime/entry.js"); console.log(Object.keys(require.cache).join())`;
  const { stdout } = await succeeds(run(process.execPath, ["-e", script], { cwd: CHECKOUT }));
  expect(stdout).toContain(used);
  expect(stdout).not.toContain(unused);
});

it("gives an ES module every export of index.ts by name", async () => {
  const script = `import * as entry from "./lib/runtime/entry.js";
    import index from "./lib/runtime/index.js";
    console.log(JSON.stringify(Object.keys(index).map((name) => [name, entry[name] === index[name]])))`;
  const { stdout } = await succeeds(run(process.execPath, ["--input-type=module", "-e", script], { cwd: CHECKOUT }));
  const exported = JSON.parse(stdout);
  expect(exported).toContainEqual(["machine", true]);
  expect(exported.filter(([, isSame]) => !isSame)).toEqual([]);
});
