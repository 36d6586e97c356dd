import { expect, it } from "vitest";
import { CHECKOUT } from "../support/checkout";
import { run } from "../support/run";

const sdk = (path: string) => `require("@pulumi/pulumi/${path}")`;

it.concurrent.each([
  [
    "signalAndWaitForShutdown in the engine's client",
    `delete ${sdk("proto/resource_grpc_pb")}.ResourceMonitorClient.prototype.signalAndWaitForShutdown`,
  ],
  ["getLocalStore in ./runtime/state", `delete ${sdk("runtime/state")}.getLocalStore`],
  ["a replaceable resolveProperties", `Object.freeze(${sdk("runtime/rpc")})`],
  ["__protect in Resource", `${sdk("resource")}.Resource.toString = () => "class Resource {}"`],
])("does not load on an SDK without %s", async (part, takeAway) => {
  const script = `require("@pulumi/pulumi"); ${takeAway};
    try { require("./lib/runtime/machine"); } catch (error) { console.log(error.constructor.name, error.message); }`;
  const { output } = await run(process.execPath, ["-e", script], { cwd: CHECKOUT });
  expect(output).toMatch(/^RunError @pulumi\/pulumi 3\.\d+\.\d+ lacks .*nothing was done.*from 3\.226\.0 to/);
  expect(output).toContain(`lacks ${part},`);
});
