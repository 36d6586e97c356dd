import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { joinHostPort } from "../../support/hosts";
import { listen } from "../../support/listen";
import type { ListenAddress } from "../../support/listen";
import { withPrivateDirectory } from "../../support/private-files";
import { NotYet, waitFor } from "../../support/wait";
import type { TalosctlBinary } from "../../tools/talosctl/binary";
import { serveImageCache } from "../../tools/talosctl/image-cache";
import type { ServeOptions } from "../../tools/talosctl/image-cache";
import { extractFiles, verifyBundle } from "./bundle";
import type { Bundle } from "./bundle";

export interface BundleServer extends Pick<ServeOptions, "tls" | "signal"> {
  readonly talosctl: TalosctlBinary;
  readonly address: ListenAddress;
  readonly pin?: string;
  /** A folder with room for the images, which are removed from it at the end. */
  readonly storage: string;
  readonly onReady: (url: string, bundle: Bundle) => void;
  readonly progress: (message: string) => void;
}

/** Verifies a bundle, and offers its images as a read-only registry until the signal says to stop. */
export async function serveBundle(path: string, options: BundleServer): Promise<void> {
  const { talosctl, tls, signal } = options;
  const { host } = options.address;
  const port = await freePort(options.address);
  const bundle = await verifyBundle(path, options.pin);
  signal.throwIfAborted();
  await withPrivateDirectory(async (directory) => {
    await extractFiles(bundle, directory, (file) => file.startsWith("images/"));
    const address = joinHostPort(host, port);
    const onLine = (line: string) => {
      const [, method, url] = /image request.*"method": "(\w+)", "url": "([^"]*\/manifests\/[^"]*)"/.exec(line) ?? [];
      if (url) options.progress(`${method} ${url}`);
      const failure = /failed to handle request.*"error": "(.*?)"(,|\})/.exec(line)?.[1];
      if (failure) options.progress(`not served: ${failure}`);
    };
    const serving = serveImageCache(talosctl, {
      cache: join(directory, "images"),
      address,
      tls,
      directory,
      signal,
      onLine,
    });
    let ended = false;
    const announce = waitFor({ what: `the registry on ${address}`, timeoutMs: 3_600_000 }, async () => {
      if (ended) return;
      await accepts({ host, port });
      options.onReady(`${tls ? "https" : "http"}://${address}`, bundle);
    });
    await Promise.all([serving.finally(() => (ended = true)), announce]);
  }, options.storage);
}

/**
 * Checks that the port is free. This fails before the long verification, and keeps another program on that port from
 * being taken for our registry.
 */
async function freePort(address: ListenAddress): Promise<number> {
  const server = createServer();
  const port = await listen(server, address);
  await once(server.close(), "close");
  return port;
}

async function accepts(address: ListenAddress): Promise<void> {
  const socket = connect(address);
  try {
    await once(socket, "connect");
  } catch (error) {
    throw new NotYet("it does not accept connections yet", { cause: error });
  } finally {
    socket.destroy();
  }
}
