// talosctl restores a snapshot only from a real file, and a copy of etcd's database is checked in one.
import { statSync } from "node:fs";
import { join, resolve } from "node:path";
import { hasCode, InputError, TalosStackError } from "../../support/errors";
import { memoryStorage, withPrivateDirectory } from "../../support/private-files";

const NAME_A_FOLDER =
  "Set TALOS_STACK_SCRATCH to a RAM disk, or to a folder on a disk that you trust with it, and run this again.";

/** The unencrypted snapshot stays in memory, unless the operator names a place for it. */
export async function withRoomForSnapshot<T>(
  fill: (path: string) => Promise<void>,
  use: (path: string) => Promise<T>,
): Promise<T> {
  const storage = chosenFolder() ?? memoryStorage();
  if (!storage)
    throw new InputError(
      `The unencrypted etcd snapshot needs a file, and this system has no folder in memory for it. ${NAME_A_FOLDER}`,
    );
  let isFilled = false;
  const attempt = async (directory: string) => {
    const path = join(directory, "etcd.snapshot");
    await fill(path);
    isFilled = true;
    return use(path);
  };
  return withPrivateDirectory(attempt, storage).catch((error: unknown) => {
    if (isFilled || !hasCode(error, "disk-full")) throw error;
    // Without the cause's code, which would say that the backup's own disk is full.
    throw new TalosStackError(`${storage} has no room for the unencrypted etcd snapshot. ${NAME_A_FOLDER}`);
  });
}

function chosenFolder(): string | undefined {
  const given = process.env.TALOS_STACK_SCRATCH;
  if (!given) return undefined;
  if (statSync(given, { throwIfNoEntry: false })?.isDirectory()) return resolve(given);
  throw new InputError(`TALOS_STACK_SCRATCH names ${given}, which is no folder. Create it, or name another.`);
}
