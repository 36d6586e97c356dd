import { readdirSync, utimesSync, writeFileSync } from "node:fs";
import path from "node:path";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { fileTimestamp } from "../../../src/runtime/formats/backup-file";
import { attemptName, pruneBackups, staleAmong } from "../../../src/runtime/operations/snapshots/retention";
import { scratch } from "../scratch";

/** A folder in which each snapshot is saved and then pruned. */
class Folder {
  names: string[] = [];
  constructor(private readonly keep: number) {}

  save(hour: number, change?: string): string {
    const time = new Date(Date.UTC(2026, 0, 1, hour));
    const name = `${fileTimestamp(time)}-before-upgrade.etcd.age`;
    this.names.push(name, ...(change ? [attemptName(time, change)] : []));
    const stale = staleAmong(this.names, this.keep, time);
    this.names = this.names.filter((other) => !stale.includes(other));
    return name;
  }

  get snapshots(): string[] {
    return this.names.filter((name) => name.endsWith(".age"));
  }
}

describe("pruning", () => {
  it("keeps the newest of each reason, the last snapshots, the migration's backup and the operator's own files", () => {
    const folder = scratch();
    const on = (day: number, rest: string) => `202601${10 + day}T000000000Z-${rest}`;
    const kept = [
      ...[1, 2, 3].map((day) => on(day, "before-migration.json")),
      ...[2, 3].flatMap((day) => [on(day, "manual.json"), on(day, "manual.etcd.age")]),
      ...[5, 6].map((day) => on(day, "manual.json.age")),
      ...[8, 9].map((day) => on(day, "before-upgrade.etcd.age")),
      `.${on(9, "manual.etcd.age")}.0a.tmp`,
      "notes.txt",
    ];
    const abandoned = `.${on(1, "manual.etcd.age")}.0b.tmp`;
    const dropped = [
      on(1, "manual.json"),
      on(1, "manual.etcd.age"),
      on(4, "manual.json.age"),
      on(7, "before-upgrade.etcd.age"),
    ];
    for (const name of [...kept, ...dropped, abandoned]) writeFileSync(path.join(folder, name), "");
    utimesSync(path.join(folder, abandoned), 0, 0);

    pruneBackups(folder, 2);
    expect(readdirSync(folder).sort()).toEqual(kept.sort());
  });

  it("never drops what was just saved, and keeps enough, however the clock is set", () => {
    const hours = fc.uniqueArray(fc.integer({ min: 0, max: 999 }), { minLength: 1, maxLength: 20 });
    const property = fc.property(hours, fc.integer({ min: 1, max: 4 }), (times, keep) => {
      const folder = new Folder(keep);
      for (const hour of times) {
        const before = folder.snapshots.length;
        const name = folder.save(hour);
        expect(folder.names).toContain(name);
        expect(folder.snapshots.length).toBeGreaterThanOrEqual(Math.min(keep, before + 1));
      }
    });
    fc.assert(property, { seed: 1 });
  });

  it("keeps the first snapshot of an upgrade through any number of retries, until later upgrades push it out", () => {
    const folder = new Folder(2);
    const tries = [0, 1, 2, 3, 100, 200].map((hour) => folder.save(hour, "v1.14.0"));
    expect(folder.snapshots).toEqual([tries[0], tries[4], tries[5]]);
    const corrected = [201, 202, 203].map((hour) => folder.save(hour, "v1.14.1"));
    expect(folder.snapshots).toEqual([tries[0], ...corrected]);
    const later = [300, 301].map((hour, index) => folder.save(hour, `v1.15.${index}`));
    expect([folder.snapshots, folder.names.length]).toEqual([later, 4]);
  });

  it("takes the same upgrade weeks later for a new one", () => {
    const folder = new Folder(2);
    const tries = [0, 1, 900, 901, 902, 903].map((hour) => folder.save(hour, "v1.14.0"));
    expect(folder.snapshots).toEqual([tries[0], tries[2], tries[4], tries[5]]);
  });
});
