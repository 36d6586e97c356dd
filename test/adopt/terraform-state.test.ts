import { beforeAll, describe, expect, it } from "vitest";
import YAML from "yaml";
import { readTerraformSource } from "../../src/adopt/terraform-state";
import { machineSecretsOf } from "../../src/runtime/formats/compat/machine-secrets";
import { cli, scratchFolder } from "../project/projects";
import { sharedSecrets, provision, simulate } from "../simulator";
import { findLeaks, secretsIn } from "../support";
import { useTalosctl } from "../toolchain";
import { anyTalosctl } from "../toolchain/talosctl-versions";

const snakeCase = (value: object) =>
  JSON.parse(
    JSON.stringify(value).replace(/"\w+":/g, (key) => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)),
  );
const clientOf = (ca: string) => ({ ca_certificate: ca, client_certificate: "crt", client_key: "key" });

describe("Terraform's state", () => {
  useTalosctl();
  let secrets: string;
  beforeAll(async () => void (secrets = await sharedSecrets()));

  /** The same resources as `terraform state pull` and as `terraform show -json` print them. */
  function formats(node = "10.0.0.11", more: { type: string; name: string; values: object; key?: unknown }[] = []) {
    const bundle = YAML.parse(secrets);
    const client_configuration = clientOf(bundle.certs.os.crt);
    const resources = [
      {
        type: "talos_machine_secrets",
        name: "this",
        values: { client_configuration, machine_secrets: snakeCase(machineSecretsOf(bundle)) },
      },
      {
        type: "talos_cluster_kubeconfig",
        name: "this",
        values: { client_configuration, node, endpoint: "lb.example" },
      },
      {
        type: "talos_machine_configuration_apply",
        name: "cp",
        key: "it's",
        values: { client_configuration, node, on_destroy: { reset: true } },
      },
      { type: "talos_client_configuration", name: "this", mode: "data", values: { client_configuration } },
      { type: "talos_image_factory_schematic", name: "this", values: {} },
      { type: "example_server", name: "cp", key: 0, values: {}, needs: ["module.lab.talos_machine_secrets.this"] },
      ...more,
    ].map((resource) => ({ mode: "managed", key: undefined, needs: [], ...resource }));
    const pulled = resources.map(({ key, values, needs, ...block }) => ({
      ...{ module: "module.lab[0]", ...block },
      instances: [{ index_key: key, attributes: values, dependencies: needs }],
    }));
    const shown = resources.map(({ key, needs, ...rest }) => ({
      address: `module.lab[0].${rest.mode === "data" ? "data." : ""}${rest.type}.${rest.name}${key === undefined ? "" : `[${JSON.stringify(key)}]`}`,
      ...{ ...rest, depends_on: needs },
    }));
    return [
      { version: 4, resources: pulled },
      { format_version: "1.0", values: { root_module: { child_modules: [{ resources: shown }] } } },
    ].map((state) => JSON.stringify(state));
  }

  it("gives the same keys, nodes and steps in both formats", () => {
    const [pulled, shown] = formats().map((text) => readTerraformSource(text, "state", []));
    expect(pulled!.keys!.bundle).toEqual(YAML.parse(secrets));
    expect(pulled!.routes).toEqual([{ name: "10.0.0.11", address: "10.0.0.11" }]);
    expect({ ...shown, keys: shown!.keys!.bundle }).toEqual({ ...pulled, keys: pulled!.keys!.bundle });
    const steps = pulled!.releaseSteps;
    expect(/terraform state rm \\\n([^]*?)\n```/.exec(steps)![1]!.split(" \\\n")).toEqual([
      "  'module.lab[0].talos_machine_secrets.this'",
      "  'module.lab[0].talos_cluster_kubeconfig.this'",
      `  'module.lab[0].talos_machine_configuration_apply.cp["it'\\''s"]'`,
    ]);
    expect(steps).toMatch(
      /wipes a node:\*\*\n\n- `\S+apply\.cp\["it's"\]`\n\n[^]*goes:\n\n- `\S+example_server\.cp\[0\]`\n\n/,
    );
    expect(findLeaks(secretsIn(secrets), { steps })).toEqual([]);
  });

  it("releases only the chosen one of two clusters", () => {
    const values = { client_configuration: clientOf("another"), node: "10.1.0.11" };
    const [text] = formats("10.0.0.11", [{ type: "talos_machine", name: "other", values }]);
    expect(() => readTerraformSource(text!, "state", [])).toThrow(/2 clusters. Choose one with --node/);
    expect(readTerraformSource(text!, "state", ["10.0.0.11"]).releaseSteps).not.toContain("talos_machine.other");
    expect(readTerraformSource(text!, "state", ["10.1.0.11"]).releaseSteps).not.toContain("talos_machine_secrets");
  });

  it.each([
    ['{"version": 4, "resources": [', /not complete JSON/],
    ['{"encrypted_data": "a"}', /is encrypted/],
    ['{"format_version": "1.2", "planned_values": {}}', /is a plan/],
    ['{"version": 3, "backend": {}}', /is not a state/],
    ['{"format_version": "1.0"}', /no resource of the Talos provider/],
  ])("is not %s", (text, words) => expect(() => readTerraformSource(text, "state", [])).toThrow(words));

  it("is adopted from a pipe, as PowerShell writes it", async () => {
    const sim = await simulate({ talosVersion: "v1.12.6" });
    await provision(sim, { secrets });
    const journal = sim.journal.fromNow();
    const stdin = Buffer.from(`\uFEFF${formats(sim.node("cp-1").address)[1]}\r\n`);
    const options = { cwd: scratchFolder(), stdin, env: { TALOS_STACK_TALOSCTL: anyTalosctl().path } };
    const result = await cli(["adopt", "lab", "--from-terraform", "-", "--dry-run"], options);
    expect(result.code, result.stderr).toBe(0);
    expect(result.stdout).toMatch(/all 1 node[^]*RELEASE-FROM-TERRAFORM\.md/);
    expect(journal.changes()).toEqual([]);
  });
});
