// The two ways in which etcd's data comes from a node.
import * as fs from "node:fs";
import { join } from "node:path";
import { TalosStackError } from "../../support/errors";
import { MIB } from "../../support/files";
import { receivingFile } from "../../support/named-pipes";
import { withPrivateDirectory } from "../../support/private-files";
import type { NodeClient } from "../../tools/talosctl/node-client";
import { appendHash, checkingHash, isWholeDatabase } from "./database-file";
import { withRoomForSnapshot } from "./scratch";

const DATABASE = "/var/lib/etcd/member/snap/db";
export const TRANSFER_TIMEOUT_MS = 30 * 60_000;

/** Takes the snapshot's bytes, which throw at their end unless they are whole. */
type Save = (content: AsyncIterable<Uint8Array>) => Promise<void>;

/**
 * talosctl writes to PATH.part, which here is a named pipe, so the plaintext is never in a file and takes no room.
 * It then fails, since a pipe cannot be synced, so the snapshot's own checksum tells whether all of it came.
 */
export function streamSnapshot(node: NodeClient, save: Save, timeoutMs = TRANSFER_TIMEOUT_MS): Promise<void> {
  return withPrivateDirectory((directory) => {
    const path = join(directory, "etcd.snapshot");
    let failure: unknown;
    const write = (signal: AbortSignal) =>
      node
        .run(["etcd", "snapshot", path], { timeoutMs, signal, node: undefined })
        .catch((error: unknown) => (failure = error));
    const damaged = () =>
      failure instanceof TalosStackError && failure.code !== "cannot-sync"
        ? failure
        : new TalosStackError(`The etcd snapshot from ${node.label} does not match its own checksum; none was saved.`);
    return receivingFile(`${path}.part`, write, (content) => save(checkingHash(content, damaged)));
  });
}

/** For an etcd that does not answer. */
export async function copyDatabase(node: NodeClient, save: Save): Promise<void> {
  const fill = async (plain: string) => {
    const copy = join(plain, "..", "db");
    await node.run(["copy", DATABASE, join(plain, "..")], { timeoutMs: TRANSFER_TIMEOUT_MS });
    if (!fs.existsSync(copy) || !(await isWholeDatabase(copy))) {
      throw new TalosStackError(`${DATABASE} on ${node.label} is not a whole etcd database; none was saved.`);
    }
    fs.renameSync(copy, plain);
    await appendHash(plain);
  };
  await withRoomForSnapshot(fill, (plain) => save(fs.createReadStream(plain, { highWaterMark: MIB })));
}
