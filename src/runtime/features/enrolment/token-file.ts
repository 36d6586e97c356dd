import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { InputError } from "../../support/errors";
import { readTextFile, writeFileAtomic } from "../../support/files";
import { isRecord, tryParseJson } from "../../support/json";
import { withLock } from "../../support/lock";
import { makeIgnoredDirectory } from "../../support/project";
import { newToken, statusOf } from "./tokens";
import type { NewToken } from "./tokens";

/** In a folder that git ignores, since a checkout of an older copy would make a spent token valid again. */
export const TOKEN_FILE = ".talos-stack/enrolment-tokens.json";
/** Where releases up to 0.2.0 kept it. It is read until the first change, which moves it. */
const FORMER_FILE = "enrolment-tokens.json";
const VERSION = 1;
const KEPT_FOR_MS = 30 * 24 * 3_600_000;

const time = z.iso.datetime();

/** What the operator says about a node that is to be added. */
const nodeSettings = z.looseObject({
  name: z.string().optional(),
  address: z.string().optional(),
  pool: z.string().optional(),
  hostname: z.string().optional(),
  installDisk: z.string().optional(),
  fingerprint: z.string().optional(),
  labels: z.record(z.string(), z.string()).optional(),
  taints: z.record(z.string(), z.string()).optional(),
});

const recordSchema = z.looseObject({
  id: z.string().regex(/^[0-9a-f]{8}$/),
  sha256: z.string().regex(/^[0-9a-f]{64}$/),
  scope: z.enum(["worker", "controlplane"]),
  creator: z.string(),
  stack: z.string().optional(),
  node: nodeSettings.optional(),
  createdAt: time,
  expiresAt: time,
  usedAt: time.optional(),
  usedBy: z.string().optional(),
  revokedAt: time.optional(),
});

const fileSchema = z.object({ version: z.literal(VERSION), tokens: z.array(recordSchema) });

/** A stored format. */
export type TokenRecord = z.output<typeof recordSchema>;
export type NodeSettings = z.output<typeof nodeSettings>;

/** A project's tokens, of which it keeps only the hashes. */
export class TokenFile {
  private turn: Promise<unknown> = Promise.resolve();

  constructor(readonly project: string) {}

  /** A file that cannot be read accepts no token, and is never written over. */
  read(): TokenRecord[] {
    const file = [TOKEN_FILE, FORMER_FILE].find((name) => existsSync(join(this.project, name)));
    if (!file) return [];
    const data = tryParseJson(readTextFile(join(this.project, file), { label: file }));
    if (isRecord(data) && Number(data.version) > VERSION) {
      throw new InputError(`${file} has format ${Number(data.version)}, from a newer release. Use that one.`);
    }
    const tokens = fileSchema.safeParse(data).data?.tokens;
    if (tokens) return tokens;
    throw new InputError(`${file} is damaged. Delete it, which revokes every token, and make new ones.`);
  }

  /** Runs `work` alone, in this process and among all on this machine, with the records as they are by then. */
  exclusively<T>(work: (records: TokenRecord[], save: (records: TokenRecord[]) => void) => T | Promise<T>): Promise<T> {
    const lock = join(makeIgnoredDirectory(join(this.project, ".talos-stack")), "tokens");
    const save = (tokens: TokenRecord[]) => {
      writeFileAtomic(join(this.project, TOKEN_FILE), `${JSON.stringify({ version: VERSION, tokens }, null, 2)}\n`);
      rmSync(join(this.project, FORMER_FILE), { force: true });
    };
    const result = this.turn.then(() => withLock(lock, 300_000, async () => work(this.read(), save)));
    this.turn = result.catch(() => {});
    return result;
  }

  async create(settings: NewToken): Promise<{ token: string; record: TokenRecord }> {
    const created = newToken(settings);
    const isRecent = ({ expiresAt }: TokenRecord) => Date.parse(expiresAt) + KEPT_FOR_MS > Date.now();
    await this.exclusively((records, save) => save([...records.filter(isRecent), created.record]));
    return created;
  }

  /** Gives the record as it was. */
  revoke(id: string): Promise<TokenRecord> {
    return this.exclusively((records, save) => {
      const record = records.find((known) => known.id === id);
      if (!record) throw new InputError("There is no token with this id. talos-stack token list shows the ids.");
      const revoked = { ...record, revokedAt: new Date().toISOString() };
      if (statusOf(record) === "valid") save(records.map((known) => (known === record ? revoked : known)));
      return record;
    });
  }
}
