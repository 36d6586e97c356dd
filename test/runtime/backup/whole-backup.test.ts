import * as fs from "node:fs";
import path from "node:path";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { rewriteState } from "../../../src/migrate/state";
import { takeBackup } from "../../../src/runtime/features/backup/full-backup";
import { verifyBackup } from "../../../src/runtime/features/backup/verify";
import { writeFileAtomic } from "../../../src/runtime/support/files";
import { workDirectory } from "../../../src/runtime/support/project";
import { simulate } from "../../simulator";
import { filesBelow, findLeaks, secretsOf } from "../../support";
import { referenceStack } from "../../support/pulumiverse-state";
import { useTalosctl } from "../../toolchain";
import { scratch } from "../scratch";

const world = vi.hoisted(() => ({ state: {}, noRoomFor: undefined as RegExp | undefined }));

vi.mock("../../../src/runtime/tools/pulumi/cli", async (original) => ({
  ...(await original()),
  exportStack: async () => world.state,
  fullStackName: async () => "organization/lab/dev",
}));

// A full disk still lets a file be made, and fails the write with an error that names no path.
vi.mock("node:fs", async (original) => {
  const real = await original<typeof fs>();
  const full = () => Object.assign(new Error("ENOSPC: no space left on device, write"), { code: "ENOSPC" });
  const opened = new Map<unknown, string>();
  return {
    ...real,
    openSync: (file, flags, mode) => {
      const descriptor = real.openSync(file, flags, mode);
      opened.set(descriptor, file);
      return descriptor;
    },
    writeFileSync: (file, ...rest: [string]) => {
      if (world.noRoomFor?.test(opened.get(file) ?? file)) throw full();
      real.writeFileSync(file, ...rest);
    },
    createWriteStream: (file, options) => {
      const fail = (...args) => args.at(-1)(full());
      const failing = world.noRoomFor?.test(file) && { fs: { ...real, write: fail, writev: fail } };
      return real.createWriteStream(file, { ...options, ...failing });
    },
  };
});

function fillDisk(noRoomFor: RegExp): void {
  world.noRoomFor = noRoomFor;
  onTestFinished(() => void (world.noRoomFor = undefined));
}

describe("a backup with recipients", () => {
  useTalosctl();

  it("is whole or absent on a full disk, and its verification finds each kind of damage", async () => {
    const sim = await simulate({ talosVersion: "v1.12.6" });
    world.state = rewriteState((await referenceStack({ simulator: sim })).state, {
      organization: "organization",
    }).state;
    const identity = await generateIdentity();
    const backup = { recipients: [await identityToRecipient(identity)], keep: 1 };
    const directory = scratch({
      "Pulumi.yaml": "name: lab\nruntime: nodejs\n",
      "talos-stack.json": JSON.stringify({ version: 1, backup }),
    });
    const place = { directory, stack: "dev" };
    const { path: file, snapshots, warnings } = await takeBackup(place);
    const listing = () => fs.readdirSync(path.dirname(file));
    const before = listing();
    expect([warnings, findLeaks(secretsOf(sim), filesBelow(directory))]).toEqual([[], []]);

    for (const ending of ["etcd", "json"]) {
      fillDisk(new RegExp(`manual\\.${ending}\\.age`));
      await expect(takeBackup(place)).rejects.toThrow(
        new RegExp(
          `^No backup was taken.*no room on the disk for ${directory}/backups/dev/\\w+-manual\\.${ending}\\.age`,
        ),
      );
      expect(listing()).toEqual(before);
    }
    world.noRoomFor = undefined;

    const verify = (given = file, keys = [identity]) => verifyBackup(given, keys, () => Promise.reject(new Error()));
    expect(await verify()).toMatchObject({ state: { stack: "lab/dev", dependsOn: null }, snapshots });
    expect(await verify(snapshots[0])).toEqual({ path: snapshots[0], snapshots });
    await expect(verify(file, [await generateIdentity()])).rejects.toThrow(/--identity/);
    fs.truncateSync(snapshots[0]!, fs.statSync(snapshots[0]!).size - 1);
    await expect(verify()).rejects.toThrow(/etcd\.age is damaged/);
    await expect(verify(snapshots[0])).rejects.toThrow(/damaged or cut short/);
    fs.rmSync(snapshots[0]!);
    await expect(verify()).rejects.toThrow(/is missing/);
    fs.truncateSync(file, fs.statSync(file).size - 1);
    await expect(verify()).rejects.toThrow(/json\.age is damaged or cut short/);
  });
});

describe("a full disk", () => {
  it("leaves a file as it was, and no empty .gitignore that would stay for good", () => {
    const directory = scratch({ roster: "before", "old/.talos-stack/.gitignore": "" });
    workDirectory("dev", path.join(directory, "old"));
    expect(fs.readFileSync(path.join(directory, "old/.talos-stack/.gitignore"), "utf8")).toBe("*\n");

    fillDisk(/roster|gitignore/);
    expect(() => writeFileAtomic(path.join(directory, "roster"), "after")).toThrow(`disk for ${directory}/roster.`);
    expect(() => workDirectory("dev", directory)).toThrow(`disk for ${directory}/.talos-stack/.gitignore.`);
    expect(fs.readFileSync(path.join(directory, "roster"), "utf8")).toBe("before");
    expect(fs.readdirSync(directory).sort()).toEqual([".talos-stack", "old", "roster"]);
    expect(fs.readdirSync(path.join(directory, ".talos-stack"))).toEqual([]);
  });
});
