import { Option } from "commander";
import type { PlaceOptions } from "./backup";
import type { ClusterFlags } from "./credentials";
import { repeated } from "./program";

/** The flags that the commands which change machines have in common. */
export interface MachineOptions extends PlaceOptions, ClusterFlags {
  readonly yes?: boolean;
  readonly dryRun?: boolean;
  readonly json?: boolean;
  readonly confirm?: string[];
}

export function confirmOption(): Option {
  return new Option("--confirm <phrase>", "allow what a refusal has named this phrase for; repeatable").argParser(
    repeated,
  );
}
