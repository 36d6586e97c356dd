import { tmpdir } from "node:os";
import { join } from "node:path";
import { hasCode } from "../../support/errors";
import { withPrivateDirectory } from "../../support/private-files";

/** A container's /dev/shm often holds only 64 MB. Then a private folder on disk has to do. */
export async function withRoomForSnapshot<T>(
  fill: (path: string) => Promise<void>,
  use: (path: string) => Promise<T>,
): Promise<T> {
  let filled = false;
  const attempt = async (directory: string) => {
    const path = join(directory, "etcd.snapshot");
    await fill(path);
    filled = true;
    return use(path);
  };
  return withPrivateDirectory(attempt).catch((error: unknown) => {
    if (filled || !hasCode(error, "disk-full")) throw error;
    return withPrivateDirectory(attempt, tmpdir());
  });
}
