import { readdirSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { ResourceMonitorService } from "@pulumi/pulumi/proto/resource_grpc_pb";
import { expect, it, onTestFinished } from "vitest";
import { rosterDirectory } from "../../src/runtime/formats/roster";
import { CHECKOUT } from "../support/checkout";
import { run } from "../support/run";
import { inEmptyProject } from "./compat/program";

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

it("leaves no roster behind when the engine gives up on an update, and does not kill the program in time", async () => {
  const directory = inEmptyProject();
  const engine = new grpc.Server();
  onTestFinished(() => engine.forceShutdown());
  const giveUp = (_, reply) => reply({ code: grpc.status.UNAVAILABLE, details: "resource monitor shut down" });
  engine.addService(ResourceMonitorService as grpc.ServiceDefinition, { registerResource: giveUp });
  const port = await promisify(engine.bindAsync.bind(engine))("127.0.0.1:0", grpc.ServerCredentials.createInsecure());
  const load = (path: string) => `require(${JSON.stringify(join(CHECKOUT, path))})`;
  const script = `const { CustomResource } = ${load("node_modules/@pulumi/pulumi")};
    const { RosterWriter } = ${load("lib/runtime/program/roster")};
    new RosterWriter(() => {}).open("lab/dev", { clusters: [], resets: [], protectedSecrets: [] });
    new CustomResource("test:index:Preflight", "preflight", {});`;
  const env = { ...process.env, PULUMI_NODEJS_MONITOR: `127.0.0.1:${port}` };
  const { code, output } = await run(process.execPath, ["-e", script], { cwd: directory, env });
  expect({ code, output, rosters: readdirSync(rosterDirectory()) }).toEqual({ code: 1, output: "", rosters: [] });
});
