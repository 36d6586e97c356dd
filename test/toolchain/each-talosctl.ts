import { beforeAll, describe, it } from "vitest";
import { anyTalosctl, talosctlVersions, type TestedTalosctl } from "./talosctl-versions";
import { isThorough } from "./thorough";

/** Points the runtime, and programs that inherit the environment, at this talosctl for the enclosing suite. */
export function useTalosctl(talosctl = anyTalosctl()): TestedTalosctl {
  beforeAll(() => {
    const before = process.env.TALOS_STACK_TALOSCTL;
    process.env.TALOS_STACK_TALOSCTL = talosctl.path;
    return () => {
      if (before === undefined) delete process.env.TALOS_STACK_TALOSCTL;
      else process.env.TALOS_STACK_TALOSCTL = before;
    };
  });
  return talosctl;
}

/** Declares a slow test of our own logic, which only the newest talosctl has to run. */
type ItOnce = (title: string, test: () => Promise<void>) => void;

/** A `describe` that runs once for each tested talosctl. */
export function describeEachTalosctl(title: string, body: (talosctl: TestedTalosctl, itOnce: ItOnce) => void): void {
  for (const [index, talosctl] of talosctlVersions().entries()) {
    const itOnce = index === 0 || isThorough ? it : () => {};
    describe(`${title} (talosctl ${talosctl.version})`, () => body(useTalosctl(talosctl), itOnce));
  }
}
