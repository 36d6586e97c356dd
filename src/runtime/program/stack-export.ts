// Loads before the SDK does, so that the CLI works in the meantime. That is why the stack's name is not asked of the SDK.
import { exportStack } from "../tools/pulumi/cli";
import type { StackState } from "../tools/pulumi/state";

const { PULUMI_NODEJS_MONITOR, PULUMI_NODEJS_ORGANIZATION, PULUMI_NODEJS_PROJECT, PULUMI_NODEJS_STACK } = process.env;
const expected = `${PULUMI_NODEJS_ORGANIZATION}/${PULUMI_NODEJS_PROJECT}/${PULUMI_NODEJS_STACK}`;
const early = PULUMI_NODEJS_MONITOR ? exportStack(expected) : undefined;
// The guard reports a failure. A program that declares none of our resources has no use for the state.
early?.catch(() => {});

/** The stack's state from before this run, for a program that is not inline. */
export function stateBeforeRun(stack: string): Promise<StackState> {
  return early && stack === expected ? early : exportStack(stack);
}
