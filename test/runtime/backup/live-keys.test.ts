import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, it } from "vitest";
import { rewriteState } from "../../../src/migrate/state";
import { withBundle } from "../../../src/runtime/features/backup/import-secrets";
import { withLiveKeys } from "../../../src/runtime/features/backup/live-keys";
import { clustersIn } from "../../../src/runtime/stack/stack-cluster";
import { resourcesOf, STASH_TYPE, unwrapSecrets, wrapSecret } from "../../../src/runtime/tools/pulumi/state";
import { throwawaySecrets } from "../../../src/runtime/tools/talosctl/configs";
import { Talosctl } from "../../../src/runtime/tools/talosctl/talosctl";
import { referenceStack } from "../../support/pulumiverse-state";
import { useTalosctl } from "../../toolchain";

describe("a backup from before a CA rotation", () => {
  useTalosctl();
  let old, before, during, after, next;
  const stateOf = (resources) => ({ version: 3, deployment: { resources } });
  const talosCa = ({ state }) => clustersIn(resourcesOf(state)).find(({ bundle }) => bundle)!.bundle!.certs.os;

  beforeAll(async () => {
    old = (await referenceStack()).state;
    before = rewriteState(old, { organization: "organization" }).state;
    // A certificate's time is in whole seconds.
    await sleep(1000);
    next = { os: (await throwawaySecrets(await Talosctl.open(), "v1.12")).certs.os };
    const bundle = clustersIn(resourcesOf(before))[0]!.bundle!;
    after = stateOf(withBundle(resourcesOf(before), bundle, { ...bundle, certs: { ...bundle.certs, ...next } }));
    during = stateOf(
      resourcesOf(before).map((entry) => {
        const stored = entry.type === STASH_TYPE && (unwrapSecrets(entry.outputs!.output) as { bundle?: object });
        if (!stored || !stored.bundle) return entry;
        return { ...entry, outputs: { output: wrapSecret({ ...stored, rotation: { version: 1, next } }) } };
      }),
    );
  });

  it("gets the stack's present CAs, unless it is forced", () => {
    for (const backup of [before, during]) expect(talosCa(withLiveKeys(backup, after, "file"))).toEqual(next.os);
    expect(withLiveKeys(before, after, "file", true)).toEqual({
      state: before,
      warnings: [expect.stringContaining("no longer trust")],
    });
  });

  it("is refused while the rotation is under way, whose new keys only the state holds", () => {
    for (const backup of [before, old]) expect(() => withLiveKeys(backup, during, "file")).toThrow(/has not finished/);
  });

  it("is refused in the old provider's form, as a rollback has it", () => {
    expect(() => withLiveKeys(old, after, "file")).toThrow(/were rotated after file was taken/);
  });

  it("never passes its CAs on to a later backup, and changes none without a rotation", () => {
    const pairs = [
      [after, before],
      [after, during],
      [during, before],
      [during, during],
      [before, before],
      [old, before],
    ];
    for (const [backup, present] of pairs)
      expect(withLiveKeys(backup, present, "file")).toEqual({ state: backup, warnings: [] });
  });
});
