/** That many resources below one component, in one chain and with requests of our size, through the SDK alone. */
export const bareProgram = (stashes: number, commands: number) => `
import { Command } from "@pulumi/command/local/command";
import * as pulumi from "@pulumi/pulumi";
const parent = new pulumi.ComponentResource("bare:index:Cluster", "cluster");
const text = pulumi.secret("x".repeat(5000));
let last: pulumi.Resource[] = [];
for (let i = 0; i < ${stashes}; i++) last = [new pulumi.Stash("stash-" + i, { input: text }, { parent, dependsOn: last })];
for (let i = 0; i < ${commands}; i++)
  last = [new Command("command-" + i, { create: "cat >/dev/null", stdin: text }, { parent, dependsOn: last })];
`;
