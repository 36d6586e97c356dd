import { existsSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { parseDocument } from "yaml";
import { InputError } from "../../runtime/support/errors";
import { mapOf, recordsOf } from "../../runtime/support/json";
import { readPatchFolder } from "./folders";
import type { OwnPatches } from "./own-patches";
import { readDecrypted } from "./patch-file";
import { readTalhelper } from "./talhelper";
import { readTopf } from "./topf";

const CONFIGS = ["talconfig.yaml", "talconfig.yml", "topf.yaml"];

/** What `--keep` names: the config of talhelper or topf, a folder that holds one, or a folder of patches. */
export async function readOwnPatches(given: string): Promise<OwnPatches> {
  const path = resolve(given);
  const found = statSync(path, { throwIfNoEntry: false });
  if (!found) throw new InputError(`--keep ${given} does not exist.`);
  if (found.isDirectory()) {
    const config = CONFIGS.map((name) => join(given, name)).find(existsSync);
    return config ? readOwnPatches(config) : readPatchFolder(path);
  }
  const { text, encrypted } = await readDecrypted(path, given);
  const document = parseDocument(text, { schema: "failsafe", merge: true, logLevel: "silent" });
  const [error] = document.errors;
  if (error) throw new InputError(`${given}:${error.linePos?.[0].line ?? 1}: This is not valid YAML. Mend it.`);
  let config: Record<string, unknown>;
  try {
    config = mapOf(document.toJS({ maxAliasCount: 10_000 }));
  } catch {
    throw new InputError(`${given} has an alias without an anchor, or more aliases than the limit of 10000. Mend it.`);
  }
  if ("clusterEndpoint" in config) return readTopf(path, config, encrypted !== undefined);
  if ("clusterName" in config && recordsOf(config.nodes).length > 0)
    return readTalhelper(path, config, { text, encrypted, document });
  throw new InputError(
    `${given} is neither a whole talconfig.yaml nor a topf.yaml. For patches without such a file, give --keep their folder.`,
  );
}
