import { join, relative } from "node:path";
import { certificatesIn } from "../migrate/proof/client-certificates";
import { judge } from "../migrate/proof/judge";
import { previewStack } from "../migrate/proof/preview";
import { refuseChangedState } from "../migrate/stack-preflight";
import { JOURNAL_VERSION, type Journal, type JournalledRun } from "../migrate/undo/journal";
import { restoreAfter } from "../migrate/undo/undo";
import { replaceState } from "../runtime/features/backup/stack-backup";
import { fileTimestamp, writeBackup } from "../runtime/formats/backup-file";
import { HOLD_RENEWAL } from "../runtime/formats/compat/renewal";
import { changedEntries, entryStamps } from "../runtime/stack/entry-stamps";
import { InputError, TalosStackError } from "../runtime/support/errors";
import { StepLog } from "../runtime/support/step-log";
import { requirePulumiProject } from "../runtime/tools/pulumi/project";
import type { StackPlan } from "./plan-stack";

export interface ConversionResult {
  readonly backup: string;
  /** What the proof allowed. */
  readonly allowed: readonly string[];
}

/** One stack ends converted and proved, or as it was. The files stay, since an edited program deletes nothing on either state. */
export async function carryOut(
  plan: StackPlan,
  journal: Journal,
  mask: (text: string) => string,
): Promise<ConversionResult> {
  const { stack, directory, stored, converted } = plan;
  // The two exports were taken one after the other.
  if (changedEntries(entryStamps(plan.plaintext), entryStamps(stored)).length > 0)
    throw new InputError(`Stack ${stack} was updated in the meantime, so it was left alone. Run this again.`);
  const log = new StepLog({ stack, project: directory, mask, clusterId: plan.carried.secrets.bundle.cluster.id });
  const subject = { directory, project: requirePulumiProject(directory).name, stack: plan.fullName };
  const { path: backup } = await log.step("backup", undefined, () =>
    Promise.resolve(writeBackup(stored, { ...subject, reason: "before-conversion" })),
  );
  const run: JournalledRun = {
    ...{ version: JOURNAL_VERSION, kind: "conversion", id: fileTimestamp(new Date()), status: "started" },
    project: relative(journal.root, directory),
    files: [],
    stacks: [{ stack, backup: relative(journal.root, backup) }],
    installed: false,
  };
  journal.save(run);
  try {
    log.progress(`Rewriting the state of stack ${stack}`);
    await log.step("import", undefined, async () => {
      await refuseChangedState(plan);
      run.stacks[0]!.imported = { at: new Date().toISOString(), stamps: entryStamps(converted), marker: plan.marker };
      journal.save(run);
      await replaceState(plan, converted);
    });
    log.progress(`Proving stack ${stack} with a preview`);
    const allowed = await log.step("proof", undefined, () => proveByPreview(plan, mask));
    journal.save({ ...run, status: "done" });
    return { backup: join(journal.root, run.stacks[0]!.backup), allowed };
  } catch (error) {
    throw await restoreAfter(error, journal, run, [log], "The state was restored to what it was.");
  }
}

async function proveByPreview(plan: StackPlan, mask: (text: string) => string): Promise<string[]> {
  const { stack, directory, converted, carried } = plan;
  // Credentials that are due stay as they are in this one preview, so that they cannot hide another change.
  const preview = await previewStack(directory, stack, converted, {
    [HOLD_RENEWAL]: plan.holdsRenewal ? "1" : "cluster",
  });
  if ("failure" in preview) {
    const reason = mask(preview.failure).replace(/^/gm, "  ");
    throw new TalosStackError(`The proof of stack ${stack} failed, because its preview did:\n${reason}`);
  }
  // A new output changes nothing for whoever reads the stack.
  const newOutputs = Object.fromEntries(
    Object.entries(preview.newOutputs).filter(([name]) => name in preview.oldOutputs),
  );
  const storedCertificates = new Set(certificatesIn(JSON.stringify(carried.credentials)));
  const { failures, exceptions } = judge({ ...preview, newOutputs }, { renamed: new Map(), storedCertificates });
  if (failures.length === 0) return exceptions;
  throw new TalosStackError(
    [
      `The proof of stack ${stack} failed. An update would make these changes:`,
      ...failures.map((line) => `  ${line}`),
      "Keep every other resource and stack output as it was until the stack is converted. " +
        "If an input differs on every run, give its resource the option ignoreChanges for it.",
    ].join("\n"),
  );
}
