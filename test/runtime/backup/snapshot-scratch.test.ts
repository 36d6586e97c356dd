import { readdirSync, writeFileSync } from "node:fs";
import { afterEach, expect, it, vi } from "vitest";
import { withRoomForSnapshot } from "../../../src/runtime/operations/snapshots/scratch";
import { memoryStorage } from "../../../src/runtime/support/private-files";
import { scratch } from "../scratch";

vi.mock(import("../../../src/runtime/support/private-files"), { spy: true });
afterEach(() => vi.unstubAllEnvs());

const write = async (path: string) => writeFileSync(path, "plain");
const pathOf = async (path: string) => path;

it("puts a decrypted snapshot on a disk only where the operator says, and removes it", async () => {
  vi.mocked(memoryStorage).mockReturnValue(undefined);
  vi.stubEnv("TALOS_STACK_SCRATCH", "");
  await expect(withRoomForSnapshot(write, pathOf)).rejects.toThrow(/no folder in memory.*TALOS_STACK_SCRATCH/);
  const folder = scratch({});
  vi.stubEnv("TALOS_STACK_SCRATCH", `${folder}/missing`);
  await expect(withRoomForSnapshot(write, pathOf)).rejects.toThrow(/missing, which is no folder/);
  vi.stubEnv("TALOS_STACK_SCRATCH", folder);
  expect([await withRoomForSnapshot(write, pathOf), readdirSync(folder)]).toEqual([
    expect.stringContaining(folder),
    [],
  ]);
});

it("does not fall back to a disk when memory is full", async () => {
  vi.mocked(memoryStorage).mockReturnValue(scratch({}));
  vi.stubEnv("TALOS_STACK_SCRATCH", "");
  const fill = vi.fn(() => Promise.reject(Object.assign(new Error("full"), { code: "ENOSPC" })));
  await expect(withRoomForSnapshot(fill, pathOf)).rejects.toThrow(/has no room.*TALOS_STACK_SCRATCH/);
  expect(fill).toHaveBeenCalledOnce();
});
