import * as pulumi from "@pulumi/pulumi";
import { expect, it, vi } from "vitest";
import { rewriteState } from "../../../src/migrate/state";
import { withoutComments } from "../../../src/runtime/formats/compat/config-text";
import { resourcesOf, unwrapSecrets, wrapSecret } from "../../../src/runtime/tools/pulumi/state";
import { loadApi } from "../../runtime/compat/program";
import { sharedSecrets } from "../../simulator";
import { oldCredentials, OldState } from "../../support/old-state";
import { describeEachTalosctl } from "../../toolchain";

describeEachTalosctl("a migrated config with comments", () => {
  it("keeps the old provider's text to the byte, until the config itself changes", async () => {
    const credentials = oldCredentials(await sharedSecrets());
    const args = { clusterName: "lab", clusterEndpoint: "https://127.0.9.1:6443", machineType: "controlplane" };
    const { machine } = await loadApi("0.7.1");
    const render = async (more: object, { machineSecrets } = credentials) =>
      (await machine.getConfiguration({ ...args, machineSecrets, ...more })).machineConfiguration;
    const kinds = [
      { docs: true, examples: true },
      { docs: true },
      { examples: true },
      { docs: true, machineType: "worker" },
    ];
    const today = await Promise.all(kinds.map((kind) => render(kind)));
    const before = today.map((text) => text.replace(/^machine:\n/m, "# In other words.\nmachine:\n"));
    expect(before.filter((text) => today.includes(text))).toEqual([]);

    const old = new OldState(credentials, { version: "0.7.1" });
    old.secrets("secrets");
    old.consumer("vm", wrapSecret(before[0]));
    old.consumer("vm-in-base64", wrapSecret(Buffer.from(before[1]).toString("base64")));
    old.consumer("vm-in-json", wrapSecret(JSON.stringify({ userData: before[2] })));
    old.apply("worker", before[3], { node: "127.0.9.2" });
    const { state } = rewriteState(old.export, { organization: "organization" });
    const stored = unwrapSecrets(resourcesOf(state).find(({ urn }) => urn.includes("Stash::secrets"))!.outputs!.output);

    const newResource = ({ name }) => ({ id: name, state: { stdout: JSON.stringify(stored), output: stored } });
    await pulumi.runtime.setMocks({ newResource, call: () => ({}) }, "lab", "dev");
    const seen = vi.fn();
    new machine.Secrets("secrets").machineSecrets.apply(seen);
    await vi.waitFor(() => expect(seen).toHaveBeenCalled(), 20_000);

    expect(await Promise.all(kinds.map((kind) => render(kind)))).toEqual(before);
    expect(await render({})).toBe(withoutComments(today[0]));
    const edited = await render({ ...kinds[0], clusterName: "other" });
    expect([edited.includes("In other words"), edited.includes("clusterName: other")]).toEqual([false, true]);
  });
});
