import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import path from "node:path";
import { Readable } from "node:stream";
import { gunzipSync, gzipSync } from "node:zlib";
import { Decrypter, generateIdentity, identityToRecipient } from "age-encryption";
import { describe, expect, it } from "vitest";
import { saveBestSnapshot } from "../../../src/runtime/features/backup/best-snapshot";
import { clusterIdentity, clusterMark } from "../../../src/runtime/operations/snapshots/cluster-key";
import { saveEtcdSnapshot } from "../../../src/runtime/operations/snapshots/etcd-snapshot";
import { verifySnapshot, withOpenSnapshot } from "../../../src/runtime/operations/snapshots/snapshot-file";
import { toBase64 } from "../../../src/runtime/talos/pki/certificate";
import { checkRecipients, readIdentities, writeAgeFile } from "../../../src/runtime/tools/age/recipient-cipher";
import { hasValidHash, writeSnapshot } from "../../simulator/etcd/snapshot-file";
import { describeEachTalosctl, useTalosctl } from "../../toolchain";
import { runningCluster, scratchFolder } from "../running-cluster";

const read = async (file: string) => readFileSync(file);
const NOT_A_KEY = toBase64("-----BEGIN EXAMPLE-----\nAAECAwQFBgcICQoLDA0ODw==\n-----END EXAMPLE-----\n");

describeEachTalosctl("an etcd snapshot", () => {
  it("is private, ignored by git, and opens with the cluster's own secrets alone", async () => {
    const { client, bundle } = await runningCluster();
    const directory = scratchFolder();
    const file = await saveEtcdSnapshot(client("cp-1"), {
      stack: "acme/lab/prod",
      reason: "before-upgrade",
      directory,
    });

    expect(path.relative(directory, file)).toMatch(/^backups\/prod\/\d{8}T\d{9}Z-before-upgrade\.etcd\.age$/);
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect(readFileSync(path.join(file, "..", ".gitignore"), "utf8")).toBe("*\n");
    const plain = await withOpenSnapshot(file, { etcdKey: bundle.certs.etcd.key, identities: [] }, read);
    expect(hasValidHash(plain)).toBe(true);
    const anyAge = new Decrypter();
    anyAge.addIdentity(await clusterIdentity(bundle.certs.etcd.key));
    expect(plain.equals(gunzipSync(await anyAge.decrypt(readFileSync(file))))).toBe(true);
    expect(statSync(file).size).toBeLessThan(plain.length / 2);
    await expect(withOpenSnapshot(file, { etcdKey: NOT_A_KEY, identities: [] }, read)).rejects.toThrow(
      /another cluster/,
    );
  });
});

describe("an etcd snapshot", () => {
  useTalosctl();

  it("goes to the recipients only, and is refused when it is damaged on the way or at rest", async () => {
    const { sim, client, bundle } = await runningCluster();
    const directory = scratchFolder();
    const identity = await generateIdentity();
    const save = (recipient: string) => {
      writeFileSync(
        path.join(directory, "talos-stack.json"),
        JSON.stringify({ version: 1, backup: { recipients: [recipient] } }),
      );
      return saveEtcdSnapshot(client("cp-1"), { stack: "dev", reason: "manual", directory });
    };
    const mistake = await save(identity).catch((error) => error.message);
    expect(mistake).toContain("backup.recipients[0]");
    expect(mistake).not.toContain(identity);

    const file = await save(await identityToRecipient(identity));
    const open = (identities: string[]) => withOpenSnapshot(file, { etcdKey: bundle.certs.etcd.key, identities }, read);
    await expect(open([])).rejects.toThrow(/--identity/);
    await expect(open([await generateIdentity()])).rejects.toThrow(/--identity/);
    expect(hasValidHash(await open([identity]))).toBe(true);
    const bytes = readFileSync(file);
    bytes[bytes.length - 200]! ^= 1;
    writeFileSync(file, bytes);
    await expect(open([identity])).rejects.toThrow(/damaged/);

    const wrongTrailer = writeSnapshot({});
    wrongTrailer[wrongTrailer.length - 1]! ^= 1;
    sim.kubernetes!.snapshot = async () => wrongTrailer;
    await expect(save(await identityToRecipient(identity))).rejects.toThrow(/does not match its own checksum/);
    expect(readdirSync(path.dirname(file)).sort()).toEqual([".gitignore", path.basename(file)]);
  });

  it("from talosctl itself needs the operator's word, and still its checksum", async () => {
    const file = path.join(scratchFolder(), "db.snapshot");
    const open = (trustOrigin: boolean) =>
      withOpenSnapshot(file, { etcdKey: NOT_A_KEY, identities: [], trustOrigin }, read);
    writeFileSync(file, writeSnapshot({}));
    await expect(open(false)).rejects.toThrow(/--force/);
    expect(hasValidHash(await open(true))).toBe(true);
    const compressed = gzipSync(writeSnapshot({}));
    writeFileSync(file, compressed);
    expect(hasValidHash(await open(true))).toBe(true);
    for (const damaged of ["", compressed.subarray(0, -9), gzipSync("other")]) {
      writeFileSync(file, damaged);
      await expect(open(true)).rejects.toThrow(/not an intact etcd snapshot/);
    }
  });

  it("opens in the uncompressed format of earlier releases, and not in a later one", async () => {
    const file = path.join(scratchFolder(), "a.etcd.age");
    const snapshot = writeSnapshot({ filler: "x".repeat(300_000) });
    const identity = await clusterIdentity(NOT_A_KEY);
    const write = async (version: string) =>
      writeAgeFile(
        file,
        Readable.from([snapshot]),
        [await identityToRecipient(identity)],
        ["etcd-snapshot", version, clusterMark(NOT_A_KEY)],
      );
    await write("1");
    await verifySnapshot(file, [identity]);
    expect((await withOpenSnapshot(file, { etcdKey: NOT_A_KEY, identities: [] }, read)).equals(snapshot)).toBe(true);
    await write("3");
    await expect(verifySnapshot(file, [identity])).rejects.toThrow(/format 3/);
  });

  it("gives the node's own error when none comes, and leaves no file", async () => {
    const { sim, client } = await runningCluster();
    const directory = scratchFolder();
    sim.node("cp-1").faults.etcdUnhealthy = true;
    await expect(saveEtcdSnapshot(client("cp-1"), { stack: "dev", reason: "manual", directory })).rejects.toThrow(
      /talosctl etcd snapshot .*failed.*error building etcd client/,
    );
    expect(readdirSync(path.join(directory, "backups/dev"))).toEqual([".gitignore"]);
  });
});

describe("a copy of etcd's database", () => {
  it("opens as a snapshot, unless it is cut short", async () => {
    const file = path.join(scratchFolder(), "db");
    const open = (trustOrigin = true) =>
      withOpenSnapshot(file, { etcdKey: NOT_A_KEY, identities: [], trustOrigin }, read);
    const snapshot = writeSnapshot({ filler: "x".repeat(10_000) });
    const database = snapshot.subarray(0, -32);
    writeFileSync(file, database);

    await expect(open(false)).rejects.toThrow(/--force/);
    expect((await open()).equals(snapshot)).toBe(true);
    expect(readFileSync(file).equals(database)).toBe(true);
    for (const length of [database.length - 4096, database.length - 1, 4096, 20]) {
      writeFileSync(file, database.subarray(0, length));
      await expect(open()).rejects.toThrow(/not an intact etcd snapshot/);
    }
  });
});

describeEachTalosctl("a backup without a running etcd", () => {
  it("copies the database of a control plane that still has one", async () => {
    const { sim, client, bundle } = await runningCluster({ controlPlanes: 2 });
    await sim.kubernetesRequest("POST", "/api/v1/namespaces/default/configmaps", { metadata: { name: "precious" } });
    await sim.node("cp-1").replaceMachine();
    sim.node("cp-2").faults.etcdUnhealthy = true;
    const options = { stack: "dev", reason: "manual", directory: scratchFolder() };

    const saved = await saveBestSnapshot([client("cp-1"), client("cp-2")], options);

    expect(saved.warning).toMatch(/copy of the database file of cp-2/);
    const plain = await withOpenSnapshot(saved.path, { etcdKey: bundle.certs.etcd.key, identities: [] }, read);
    expect([hasValidHash(plain), plain.includes("precious")]).toEqual([true, true]);
  });
});

describe("the cluster's snapshot key", () => {
  it("is derived as it always was, whatever the PEM's line ends", async () => {
    const crlf = toBase64(Buffer.from(NOT_A_KEY, "base64").toString().replaceAll("\n", "\r\n"));
    for (const key of [NOT_A_KEY, crlf]) {
      expect(await identityToRecipient(await clusterIdentity(key))).toBe(
        "age13lvnl8w2fqsuelfmjd0kxdlgvvej8u2qewfzjwer8slvv9m5hacqe0fqlm",
      );
      expect(clusterMark(key)).toBe("7eb1635acfcce1aa99dfb2460db7d34d");
    }
  });

  it("is not looked for in a file that holds none", async () => {
    const file = path.join(scratchFolder(), "key.txt");
    writeFileSync(file, (await generateIdentity()).slice(0, -1));
    await expect(readIdentities([file])).rejects.toThrow(/no valid age identity/);
  });
});

describe("a key that backups cannot use", () => {
  it("gets advice that can be followed", async () => {
    await expect(checkRecipients(["ssh-ed25519 AAAA me@host"])).rejects.toThrow(/is an SSH key.*age-keygen -o/);
    const file = path.join(scratchFolder(), "key");
    writeFileSync(file, "-----BEGIN OPENSSH PRIVATE KEY-----\n");
    await expect(readIdentities([file])).rejects.toThrow(/No backup is encrypted to an SSH key\.$/);
    writeFileSync(file, "AGE-PLUGIN-YUBIKEY-1EXAMPLE\n");
    await expect(readIdentities([file])).rejects.toThrow(/age -d -i KEY FILE/);
  });
});
