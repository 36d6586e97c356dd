#!/usr/bin/env node
import type { Command } from "commander";
import { OWN_MANIFEST } from "../project/own-package";
import { addCheckCommand } from "../runtime/cli/check";
import { addDiscoverCommand } from "../runtime/cli/discover";
import { createProgram, runCli } from "../runtime/cli/program";
import { addAdoptCommand } from "./adopt";
import { addConvertCommand } from "./convert";
import { addCreateCommand } from "./create";
import { addMigrateCommand } from "./migrate";
import { addRollbackCommand } from "./rollback";
import { addUpdateCommand } from "./update";

// Each declares its flags at once and imports its work inside the action, so that no command pays for another.
const commands: ((program: Command) => void)[] = [
  addCreateCommand,
  addDiscoverCommand,
  addAdoptCommand,
  addUpdateCommand,
  addCheckCommand,
  addMigrateCommand,
  addConvertCommand,
  addRollbackCommand,
];

const program = createProgram("create-talos-stack", "Create a Pulumi project that runs a Talos Linux cluster");
program.version(OWN_MANIFEST.version);
for (const addCommand of commands) addCommand(program);

void runCli(program);
