import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { keysOf, rosterDirectory, rosterFiles } from "../formats/roster";
import type { DeclaredApply, DeclaredCluster, DeclaredSecrets, Roster, StateFacts } from "../formats/roster";
import { messageOf, TalosStackError } from "../support/errors";
import { writeFileAtomic } from "../support/files";
import { isRunning } from "../support/private-files";
import { makeIgnoredDirectory } from "../support/project";
import { isInlineProgram, watchEngine } from "./sdk-internals";

/**
 * Resolved items are written in batches. The delay is safe, because an item that reads as unresolved can only make a
 * delete refuse.
 */
const BATCH_MS = 100;

interface Declarations {
  readonly clusters: DeclaredCluster[];
  readonly applies: DeclaredApply[];
  readonly secrets: DeclaredSecrets[];
}

/** Keeps the roster's file current for as long as one of this run's deletes can read it. */
export class RosterWriter {
  private readonly declared: Declarations = { clusters: [], applies: [], secrets: [] };
  private file?: { readonly path: string; readonly stack: string; readonly before: StateFacts };
  private hasFailures = false;
  private isDeleting = false;
  private isDirty = false;

  /** `stop` ends the program before any delete. */
  constructor(private readonly stop: (error: unknown) => void) {}

  /** Throws when the file cannot be written. */
  open(stack: string, before: StateFacts): void {
    const path = join(rosterDirectory(), `${process.pid}-${randomBytes(4).toString("hex")}.json`);
    this.file = { path, stack, before };
    this.write();
    removeAbandoned(path, stack, before);

    const isInline = isInlineProgram();
    const startDeleting = () => {
      this.isDeleting = true;
      this.write();
    };
    const onExit = () => {
      if (this.isDeleting) return;
      // After a process.exit(0) Pulumi goes on to its deletes, which must find a dead program and not a destroy.
      if (process.exitCode || isInline) close();
      else startDeleting();
    };
    const close = () => {
      this.file = undefined;
      process.off("exit", onExit);
      rmSync(path, { force: true });
    };
    process.on("exit", onExit);
    watchEngine({
      resourceFailed: () => this.change(() => (this.hasFailures = true)),
      beforeDeletes: startDeleting,
      afterDeletes: close,
      gone: () => this.isDeleting || close(),
    });
  }

  declare<Kind extends keyof Declarations>(kind: Kind, item: Declarations[Kind][number]): void {
    (this.declared[kind] as (typeof item)[]).push(item);
    this.isDirty = true;
    queueMicrotask(() => this.flushOrStop());
  }

  /** Adds to a declared item what `facts` gives. If that fails, the item stays unresolved. */
  resolve<Item extends object>(item: Item, facts: () => Promise<Partial<Item>>): void {
    facts().then(
      (known) => this.change(() => Object.assign(item, known)),
      () => {},
    );
  }

  private change(edit: () => unknown): void {
    edit();
    if (!this.isDirty) setTimeout(() => this.flushOrStop(), BATCH_MS).unref();
    this.isDirty = true;
  }

  private flushOrStop(): void {
    try {
      if (this.isDirty) this.write();
    } catch (error) {
      this.stop(error);
    }
  }

  private write(): void {
    if (!this.file) return;
    const { path, stack, before } = this.file;
    const { hasFailures, isDeleting } = this;
    const roster: Roster = { version: 1, pid: process.pid, stack, before, ...this.declared, hasFailures, isDeleting };
    try {
      makeIgnoredDirectory(dirname(dirname(path)));
      writeFileAtomic(path, JSON.stringify(roster), 0o600);
      this.isDirty = false;
    } catch (error) {
      throw new TalosStackError(
        `${path} could not be written, so the update stops before it deletes anything: ${messageOf(error)}\n` +
          "Without that file, a delete cannot tell a removal from a rename. Make its folder writable, or free some space.",
        { cause: error },
      );
    }
  }
}

/**
 * Removes the rosters of this stack's earlier runs, which are over because the engine holds the stack's lock. One with
 * our own pid counts as earlier too, since a container uses the same pids each time.
 */
function removeAbandoned(own: string, stack: string, before: StateFacts): void {
  const keys = new Set(keysOf(before));
  for (const { path, roster } of rosterFiles()) {
    const isOfThisStack = roster.stack === stack || keysOf(roster.before).some((key) => keys.has(key));
    const isOver = !isRunning(roster.pid) || (roster.pid === process.pid && roster.stack === stack);
    if (path !== own && isOfThisStack && isOver) rmSync(path, { force: true });
  }
}
