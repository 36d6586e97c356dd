import { execFileSync } from "node:child_process";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { scratch } from "../scratch";
import { toolPath } from "../../toolchain";

/** A new age key, the environment in which sops finds it, and what sops writes for a file of this name. */
export async function sopsKey() {
  const identity = await generateIdentity();
  const recipient = await identityToRecipient(identity);
  const encrypt = (name: string, text: string, ...flags: string[]) =>
    execFileSync(toolPath("sops"), ["--encrypt", "--age", recipient, ...flags, name], {
      cwd: scratch({ [name]: text }),
      encoding: "utf8",
    });
  return { env: { TALOS_STACK_SOPS: toolPath("sops"), SOPS_AGE_KEY: identity }, encrypt };
}
