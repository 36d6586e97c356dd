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

it("starts the export of the state before it loads the SDK", async () => {
  const script = `require("./lib/runtime/index.js"); console.log(Object.keys(require.cache).join())`;
  const { stdout } = await succeeds(run(process.execPath, ["-e", script], { cwd: CHECKOUT }));
  expect(stdout.split("@pulumi/pulumi/")[0]).toContain("program/stack-export.js");
});
