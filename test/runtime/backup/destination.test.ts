import { readdirSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { rewriteState } from "../../../src/migrate/state";
import { takeBackup } from "../../../src/runtime/features/backup/full-backup";
import { newestBackup, withBackup } from "../../../src/runtime/features/backup/stored-backups";
import { verifyBackup } from "../../../src/runtime/features/backup/verify";
import { saveEtcdSnapshot } from "../../../src/runtime/operations/snapshots/etcd-snapshot";
import { parseSettings } from "../../../src/runtime/talos/settings";
import { simulate } from "../../simulator";
import { findLeaks, secretsOf } from "../../support";
import { Bucket } from "../../support/bucket";
import { writeFiles } from "../../support/checkout";
import { referenceStack } from "../../support/pulumiverse-state";
import { hasTools, useTalosctl } from "../../toolchain";
import { runningCluster } from "../running-cluster";
import { scratch } from "../scratch";
import { talosStackIn } from "../site-support";

const world = vi.hoisted(() => ({ state: {} }));

vi.mock("../../../src/runtime/tools/pulumi/cli", async (original) => ({
  ...(await original()),
  exportStack: async () => world.state,
  fullStackName: async () => "organization/lab/dev",
}));

async function projectWithBucket(settings: object) {
  const bucket = await Bucket.start();
  onTestFinished(() => (vi.unstubAllEnvs(), bucket.stop()));
  for (const [name, value] of Object.entries(bucket.remote)) vi.stubEnv(name, value);
  const directory = scratch({
    "Pulumi.yaml": "name: lab\nruntime: nodejs\n",
    "talos-stack.json": JSON.stringify({ version: 1, backup: { destination: "bucket:state/talos/", ...settings } }),
  });
  const folder = join(bucket.directory, "talos/lab/dev");
  const sent = () => readdirSync(folder).filter((name) => !name.startsWith("."));
  const newRunner = () => rmSync(join(directory, "backups"), { recursive: true });
  return { bucket, directory, folder, sent, newRunner };
}

describe.runIf(hasTools("rclone"))("backup.destination", () => {
  useTalosctl();

  it("gets whole backups, keeps the newest, loses none to a failed upload, and is verified there", async () => {
    const sim = await simulate({ talosVersion: "v1.12.6" });
    const { state } = await referenceStack({ simulator: sim });
    world.state = rewriteState(state, { organization: "organization" }).state;
    const identity = await generateIdentity();
    const recipients = [await identityToRecipient(identity)];
    const { bucket, directory, folder, sent, newRunner } = await projectWithBucket({ recipients, keep: 2 });
    const take = async () => {
      const result = await takeBackup({ directory, stack: "dev" });
      return { ...result, names: [...result.snapshots, result.path].map((path) => basename(path)) };
    };
    const first = await take();
    expect([first.sent, sent()]).toEqual([`bucket:state/talos/lab/dev/${first.names[1]}`, first.names]);
    writeFileSync(join(folder, "notes.txt"), "");
    newRunner();

    vi.stubEnv("RCLONE_DRY_RUN", "true");
    const second = await take();
    expect([second.unsent, second.failures]).toEqual([expect.stringContaining("is not there whole"), []]);
    expect(sent()).toEqual([...first.names, "notes.txt"]);
    vi.stubEnv("RCLONE_DRY_RUN", undefined);
    const third = await take();
    expect(sent()).toEqual([...second.names, ...third.names, "notes.txt"]);
    expect(findLeaks(secretsOf(sim), bucket.stored())).toEqual([]);

    const verify = (given: string) =>
      withBackup(given, { directory, withSnapshots: true }, ({ path }) =>
        verifyBackup(path, [identity], () => Promise.reject(new Error())),
      );
    expect(await newestBackup(directory, "dev")).toBe(third.sent);
    expect((await verify(third.sent!)).snapshots).toHaveLength(1);
    truncateSync(join(folder, third.names[0]!), 500);
    await expect(verify(third.sent!)).rejects.toThrow(`bucket:state/talos/lab/dev/${third.names[0]} is damaged`);
    await expect(verify(first.sent!)).rejects.toThrow(/is not a file there/);
  });

  it("keeps the nightly backups through any number of deploys, and verifies the newest of either", async () => {
    world.state = { version: 3, deployment: { resources: [] } };
    const recipients = [await identityToRecipient(await generateIdentity())];
    const { directory, sent } = await projectWithBucket({ recipients, keep: 1 });
    const take = async (reason?: string) => (await takeBackup({ directory, stack: "dev" }, { reason })).sent!;
    const [nightly, , last] = [await take(), await take("deploy"), await take(" Deploy")];
    expect([sent(), await newestBackup(directory, "dev")]).toEqual([[basename(nightly), basename(last)], last]);
    for (const reason of ["before-migration", "../a", ""]) await expect(take(reason)).rejects.toThrow(/one word/);
  });

  it("is tried by doctor, and hides no backup on this machine from --list when it is down", async () => {
    const { directory } = await projectWithBucket({});
    const local = join(directory, "backups/dev/20260101T000000000Z-manual.json");
    writeFiles(directory, { [relative(directory, local)]: "" });
    const doctor = async () => JSON.parse((await talosStackIn(directory, ["doctor", "--json"])).stdout).rclone;
    expect(await doctor()).toEqual({
      ...{ path: expect.stringMatching(/rclone$/), version: expect.stringMatching(/^v1\./) },
      ...{ destination: "bucket:state/talos/lab", files: "0" },
      warnings: [expect.stringContaining("recipients"), expect.stringContaining("no backup yet")],
    });
    vi.stubEnv("RCLONE_CONFIG_BUCKET_SECRET_ACCESS_KEY", "not-the-right-key");
    expect((await doctor()).error).toMatch(/^rclone lsjson failed: .*403/);
    expect(await talosStackIn(directory, ["backup", "--list"])).toMatchObject({
      code: 1,
      stdout: `${local}\n`,
      stderr: expect.stringMatching(/Only the backups on this machine.*403/),
    });
    vi.stubEnv("TALOS_STACK_RCLONE", join(directory, "missing"));
    expect((await doctor()).error).toContain("rclone was not found");
  });

  it("makes no bucket, so that a misspelt one fails and a key for one bucket is enough", async () => {
    world.state = { version: 3, deployment: { resources: [] } };
    const recipients = [await identityToRecipient(await generateIdentity())];
    const { bucket, directory } = await projectWithBucket({ recipients, destination: "bucket:staet/talos" });
    expect((await takeBackup({ directory, stack: "dev" })).unsent).toMatch(/^rclone copy failed: .*NoSuchBucket/);
    expect(readdirSync(join(bucket.directory, ".."))).toEqual(["state"]);
  });

  it("gets no state that is readable in part", async () => {
    world.state = { version: 3, deployment: { resources: [] } };
    const { bucket, directory } = await projectWithBucket({});
    expect((await takeBackup({ directory, stack: "dev" })).unsent).toContain("backup.recipients");
    expect(bucket.stored()).toEqual({});
  });

  it("keeps the first snapshot of an upgrade that new runners retry, and never stops the upgrade", async () => {
    const { client, talosctl } = await runningCluster();
    const { directory, sent, newRunner } = await projectWithBucket({ keep: 1 });
    const warn = vi.fn();
    talosctl.log = { warn, did() {}, output() {} } as never;
    const save = async () => {
      const options = { directory, stack: "organization/lab/dev", reason: "before-upgrade", change: "v1.14.1" };
      const path = await saveEtcdSnapshot(client("cp-1"), options);
      newRunner();
      return basename(path);
    };
    const names = [await save(), await save(), await save()];
    expect([sent(), warn.mock.calls]).toEqual([[names[0], names[2]], []]);

    vi.stubEnv("RCLONE_CONFIG_BUCKET_SECRET_ACCESS_KEY", "not-the-right-key");
    await save();
    vi.stubEnv("TALOS_STACK_RCLONE", join(directory, "missing"));
    await save();
    expect(warn.mock.calls.flat()).toEqual([
      expect.stringMatching(/was not sent to bucket:.*rclone lsjson failed: .*403/),
      expect.stringMatching(/was not sent to bucket:.*rclone was not found/),
    ]);
  });
});

it("takes a remote or an absolute path as the destination, and no credential, URL or flag", () => {
  const parse = (destination: string) => () =>
    parseSettings(JSON.stringify({ version: 1, backup: { destination } }), "f");
  for (const good of ["s3:bucket/a b", " my remote: ", "/mnt/nas", ":s3,provider=AWS,env_auth=true:bucket"])
    expect(parse(good)).not.toThrow();
  for (const bad of ["", "backups", "s3://bucket", "--config=a:b", "a:b\nc"]) expect(parse(bad)).toThrow(/remote:path/);
  const inline = parse(":s3,secret_access_key=hunter2hunter2:bucket");
  expect(inline).toThrow(/Keep credentials/);
  expect(inline).not.toThrow(/hunter2/);
});
