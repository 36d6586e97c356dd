// What every Command starts: `node -e "require('talos-stack/run')" VERB`, with a request on stdin.
import "./support/compile-cache";
import { text } from "node:stream/consumers";
import { dispatch } from "./steps/dispatch";
import { reportError } from "./support/errors";

async function main(): Promise<void> {
  const output = await dispatch(
    process.argv.at(-1) ?? "",
    await text(process.stdin),
    process.env.PULUMI_COMMAND_STDOUT,
  );
  // Last, because the provider quotes all the output of a Command that fails.
  process.stdout.write(output);
}

main().catch((error: unknown) => (process.exitCode = reportError(error)));
