import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { newSecrets } from "../simulator/operator";
import { findTool, inCi, installTool } from "./tools";

/** `npm test` needs one talosctl, and takes the one that installs quickly. CI tests both. */
export async function setup() {
  if (inCi()) await Promise.all([installTool("talosctl-newer"), installTool("talosctl-older")]);
  else if (!findTool("talosctl-newer")) await installTool("talosctl-older");

  const directory = mkdtempSync(path.join(tmpdir(), "talos-stack-test-secrets-"));
  process.env.TEST_SECRETS_FILE = path.join(directory, "secrets.yaml");
  writeFileSync(process.env.TEST_SECRETS_FILE, await newSecrets(), { mode: 0o600 });
  return () => rmSync(directory, { recursive: true });
}
