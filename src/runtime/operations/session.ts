import { StepLog } from "../support/step-log";
import type { StepLogOptions } from "../support/step-log";
import { Masker } from "../talos/mask";
import { loadTalosctlPin } from "../talos/talosctl-pin";
import { findTalosctl } from "../tools/talosctl/binary";
import { Talosctl } from "../tools/talosctl/talosctl";

/** A checked talosctl and a step log that share one masker. */
export async function openSession(
  options: Omit<StepLogOptions, "mask">,
  masker = new Masker(),
  find = findTalosctl,
): Promise<Session> {
  const { project = process.cwd(), inCommand } = options;
  const talosctl = inCommand
    ? new Talosctl(await find(await loadTalosctlPin(project)), masker)
    : await Talosctl.open(project, masker);
  talosctl.log = new StepLog({ ...options, mask: masker.mask });
  return { talosctl, log: talosctl.log };
}

/** What every operation works with. */
export interface Session {
  readonly talosctl: Talosctl;
  readonly log: StepLog;
}
