import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as z from "zod";
import { readIfPresent } from "../../project/plan";
import { InputError } from "../../runtime/support/errors";
import { writeFileAtomic } from "../../runtime/support/files";
import { isRecord, sha256, stableJson, tryParseJson } from "../../runtime/support/json";
import { withLock } from "../../runtime/support/lock";
import { makeIgnoredDirectory } from "../../runtime/support/project";
import { WaitTimeout } from "../../runtime/support/wait";

export const JOURNAL_VERSION = 1;
/** A killed run's lock lapses within this time. */
const LOCK_PATIENCE_MS = 25_000;

const savedFile = z.object({ path: z.string(), mode: z.number(), base64: z.string() });

/** Paths are relative to the journal's root. */
const runSchema = z.object({
  version: z.literal(JOURNAL_VERSION),
  id: z.string(),
  /** The two halves of `convert`. A migration has none. */
  kind: z.enum(["preparation", "conversion"]).optional(),
  /** A run that is found `started` or `undoing` was killed. */
  status: z.enum(["started", "done", "undoing", "undone"]),
  project: z.string(),
  files: z.array(
    z.object({
      path: z.string(),
      /** Null for a file that was not there. */
      before: savedFile.omit({ path: true }).nullable(),
      /** The digest of what the run left. */
      after: z.string().nullable(),
    }),
  ),
  stacks: z.array(
    z.object({
      stack: z.string(),
      backup: z.string(),
      /** Written just before the import, which may or may not have happened. */
      imported: z
        .object({
          at: z.string(),
          stamps: z.record(z.string(), z.string()),
          /** The URN of an entry that only a converted state has. */
          marker: z.string().optional(),
        })
        .optional(),
    }),
  ),
  /** Whether the package manager was started. */
  installed: z.boolean(),
  /** The old provider as it was installed, since a registry may no longer serve it. */
  oldPackage: z.object({ path: z.string(), link: z.string().optional(), files: z.array(savedFile) }).optional(),
});

export type JournalledRun = z.output<typeof runSchema>;

export function digestOf(path: string): string | null {
  const content = readIfPresent(path);
  return content ? sha256(content) : null;
}

/** Each run of `migrate` and `convert` with all that is needed to take it back, in a folder that git ignores. */
export class Journal {
  readonly directory: string;

  constructor(readonly root: string) {
    this.directory = join(root, "backups", ".migration");
  }

  pathOf({ id }: Pick<JournalledRun, "id">): string {
    return join(this.directory, `${id}.json`);
  }

  /** The runs that have not been undone, oldest first. */
  active(): JournalledRun[] {
    const names = fs.existsSync(this.directory) ? fs.readdirSync(this.directory) : [];
    const runs = names
      .filter((name) => /^\d\w+\.json$/.test(name))
      .sort()
      .map((name) => this.read(join(this.directory, name)));
    return runs.filter(({ status }) => status !== "undone");
  }

  /** Reads it back, so that nothing is changed on the strength of a record that is not on the disk. */
  save(run: JournalledRun): void {
    makeIgnoredDirectory(this.directory);
    writeFileAtomic(this.pathOf(run), `${JSON.stringify({ ...run, checksum: sha256(stableJson(run)) })}\n`, 0o600);
    this.read(this.pathOf(run));
  }

  private read(path: string): JournalledRun {
    const data = tryParseJson(fs.readFileSync(path, "utf8"));
    const { checksum, ...fields } = isRecord(data) ? data : { checksum: undefined, version: undefined };
    if (Number(fields.version) > JOURNAL_VERSION) {
      throw new InputError(`${path} is from a newer create-talos-stack. Use that release.`);
    }
    const run = runSchema.safeParse(fields).data;
    if (run && checksum === sha256(stableJson(fields))) return run;
    throw new InputError(
      `${path} is damaged: it does not match its checksum. Nothing was changed. Move it away, and if you want ` +
        'to undo that migration, follow "Rollback by hand" in the migration guide.',
    );
  }

  /** A second process would take a running migration for a killed one, and undo it. */
  async exclusively<T>(work: () => Promise<T>): Promise<T> {
    const path = join(tmpdir(), `create-talos-stack-${process.getuid?.()}-${sha256(this.root).slice(0, 16)}`);
    if (fs.existsSync(`${path}.lock`)) {
      process.stderr.write("Another migration or rollback is running, or was just killed. Waiting for its lock.\n");
    }
    let held = false;
    return withLock(path, LOCK_PATIENCE_MS, () => {
      held = true;
      return work();
    }).catch((error: unknown) => {
      if (held || !(error instanceof WaitTimeout)) throw error;
      throw new InputError("Another migration or rollback of this project is running. Wait for it to end.", {
        cause: error,
      });
    });
  }
}
