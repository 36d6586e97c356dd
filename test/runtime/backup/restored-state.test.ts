import { describe, expect, it } from "vitest";
import { requireOwnBackup } from "../../../src/runtime/features/backup/ownership";
import type { Backup } from "../../../src/runtime/formats/backup-file";
import { packRequest } from "../../../src/runtime/formats/packed-request";
import { encodeRequest, LAUNCHER } from "../../../src/runtime/formats/request";
import { renamedState } from "../../../src/runtime/stack/renamed-state";
import { hasLostSecrets } from "../../../src/runtime/tools/pulumi/null-secrets";
import { STASH_TYPE, wrapSecret } from "../../../src/runtime/tools/pulumi/state";
import { stateOf } from "../../support/backups";

const stateWith = (...resources) => ({ version: 3, deployment: { resources } });

describe("a state under another name", () => {
  function writtenBy(name: string) {
    const [, project, stack] = name.split("/");
    const urn = (rest: string) => `urn:pulumi:${stack}::${project}::${rest}`;
    const [root, provider] = [
      urn(`pulumi:pulumi:Stack::${project}-${stack}`),
      urn("pulumi:providers:command::default"),
    ];
    const reference = { "4dabf18193072939515e22adb298388d": "5cf8f73096256a8f31e491e813e4eb8e", urn: provider };
    const request = encodeRequest({ operation: "node", stack: name, text: "acme/lab/dev" });
    const command = (own: string, inputs: object) => ({
      ...{ urn: urn(`command:local:Command::${own}`), type: "command:local:Command", inputs, outputs: inputs },
      ...{ parent: root, provider: `${provider}::1`, dependencies: [root], propertyDependencies: { stdin: [root] } },
    });
    return stateWith(
      { urn: root, type: "pulumi:pulumi:Stack", outputs: { reference, hidden: wrapSecret([reference]) } },
      { urn: provider, type: "pulumi:providers:command", id: "1" },
      command("a::b", { interpreter: LAUNCHER, stdin: wrapSecret(request) }),
      command("packed", { interpreter: LAUNCHER, stdin: wrapSecret(packRequest(request, name)) }),
      command("plain", { interpreter: LAUNCHER, stdin: request }),
      command("without", { interpreter: LAUNCHER }),
      command("users", { stdin: '{"stack":"acme/lab/dev"}', create: "urn:pulumi:dev::lab::text" }),
    );
  }

  it.each(["acme/lab/dev", "organization/lab/dev", "acme/lab/prod", "other/next/prod"])(
    "is what %s would have written, with the user's own values as they were",
    (name) => expect(renamedState(writtenBy("acme/lab/dev"), name)).toEqual(writtenBy(name)),
  );
});

describe("a backup of acme/lab/dev", () => {
  const header = { organization: "acme", project: "lab", stack: "dev" };
  const backup = { path: "file", header, state: stateOf("dev", "a") } as unknown as Backup;
  const states = {
    "the same": stateOf("dev", "b"),
    another: stateOf("dev", "b", "2026-05-05T00:00:00Z"),
    no: stateWith(),
    "a damaged": undefined,
  };
  const accepts = (given: Backup, name: string, state: keyof typeof states, force: boolean) => {
    try {
      requireOwnBackup(given, name, states[state], force);
      return true;
    } catch (error) {
      expect(error).toMatchObject({ exitCode: 2 });
      return false;
    }
  };

  it.each([
    ["other/next/prod", "the same", [true, true]],
    ["acme/lab/dev", "another", [false, true]],
    ["other/lab/dev", "another", [false, false]],
    ["acme/lab/prod", "another", [false, false]],
    ["organization/lab/dev", "no", [true, true]],
    ["other/lab/dev", "no", [false, true]],
    ["organization/lab/dev", "a damaged", [true, true]],
    ["organization/lab/prod", "a damaged", [false, true]],
  ] as const)("goes into %s with %s state, without and with force: %j", (name, state, expected) => {
    expect([false, true].map((force) => accepts(backup, name, state, force))).toEqual(expected);
  });

  it("is known by its secrets provider when an earlier release noted no organization", () => {
    const deployment = { ...backup.state.deployment, secrets_providers: { type: "service", state: { owner: "acme" } } };
    const earlier = { ...backup, header: { project: "lab", stack: "dev" }, state: { deployment } } as unknown as Backup;
    expect(["acme", "other"].map((owner) => accepts(earlier, `${owner}/lab/dev`, "no", false))).toEqual([true, false]);
  });
});

it("tells a program's own null secret from secrets that were lost", () => {
  const entry = (type: string, urn: string, outputs: object) => ({ type, urn, outputs });
  const [empty, kept] = [null, "a"].map((value) => entry("a:b:C", "c", { value: wrapSecret(value) }));
  const lost = [
    stateWith(empty, empty),
    stateWith(kept, entry(STASH_TYPE, "cluster-secrets", { output: wrapSecret(null) })),
    stateWith(kept, entry("talos:machine/secrets:Secrets", "s", { machineSecrets: { key: wrapSecret(null) } })),
  ];
  expect([stateWith(), stateWith(empty, kept), ...lost].map(hasLostSecrets)).toEqual([false, false, true, true, true]);
});
