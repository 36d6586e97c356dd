import { local } from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";
import { applyReaders, coversArgument } from "../formats/compat/arguments";
import type { ApplyArguments } from "../formats/compat/arguments";
import { ENTRIES } from "../formats/compat/entries";
import { parseMachineRecord } from "../formats/compat/records";
import { applyRequest, resetInputs } from "../formats/compat/requests";
import { encodeRequest } from "../formats/request";
import { guardedTalosctl } from "../program/compat/functions";
import { migratedPlan } from "../program/compat/migrated-plan";
import { upgradesBehind } from "../program/compat/upgrades";
import { nodeOutputs, refuseLookup, Wiring } from "../program/compat/wiring";
import { declareApply } from "../program/declarations";
import { watchForLeftOut, watchForStagedConfig } from "../program/owed";
import { orStopProgram } from "../program/program";
import { valueOf } from "../program/sdk-internals";
import { patchedConfig } from "../spec/node-config";
import type { Part } from "../stack/plan/migrated-parts";
import { sha256 } from "../support/json";
import { sameMachinePhrase } from "../talos/machine-identity";
import type * as inputs from "../types/input";
import type * as outputs from "../types/output";

export interface ConfigurationApplyArgs {
  /** `auto` (the default), `reboot`, `no_reboot`, `staged` or `staged_if_needing_reboot`. */
  applyMode?: pulumi.Input<string | undefined>;
  clientConfiguration?: pulumi.Input<inputs.machine.ClientConfiguration | undefined>;
  clientConfigurationWo?: pulumi.Input<inputs.machine.ConfigurationApplyClientConfigurationWo | undefined>;
  configPatches?: pulumi.Input<pulumi.Input<string>[] | undefined>;
  /** What to dial, if not the node's own address. */
  endpoint?: pulumi.Input<string | undefined>;
  machineConfigurationInput?: pulumi.Input<string | undefined>;
  machineConfigurationInputWo?: pulumi.Input<string | undefined>;
  node: pulumi.Input<string>;
  /** Takes effect once an update has stored it. */
  onDestroy?: pulumi.Input<inputs.machine.ConfigurationApplyOnDestroy | undefined>;
  timeouts?: pulumi.Input<inputs.machine.Timeout | undefined>;
}

export interface ConfigurationApplyState extends Partial<ConfigurationApplyArgs> {
  machineConfiguration?: pulumi.Input<string | undefined>;
  machineConfigurationHash?: pulumi.Input<string | undefined>;
  resolvedApplyMode?: pulumi.Input<string | undefined>;
}

const readers = applyReaders();

/** Gives a node its config. Only a change of the config, the patches or the address sends anything. */
export class ConfigurationApply extends local.Command {
  static override get(): never {
    return refuseLookup("machine.ConfigurationApply");
  }

  static override isInstance(value: unknown): value is ConfigurationApply {
    return value instanceof ConfigurationApply;
  }

  declare readonly applyMode: pulumi.Output<string>;
  declare readonly clientConfiguration: pulumi.Output<outputs.machine.ClientConfiguration>;
  declare readonly clientConfigurationWo: pulumi.Output<outputs.machine.ClientConfiguration | undefined>;
  declare readonly configPatches: pulumi.Output<string[] | undefined>;
  declare readonly endpoint: pulumi.Output<string>;
  /** With the patches applied. */
  declare readonly machineConfiguration: pulumi.Output<string>;
  declare readonly machineConfigurationHash: pulumi.Output<string>;
  declare readonly machineConfigurationInput: pulumi.Output<string>;
  declare readonly machineConfigurationInputWo: pulumi.Output<string | undefined>;
  declare readonly node: pulumi.Output<string>;
  declare readonly onDestroy: pulumi.Output<outputs.machine.ConfigurationApplyOnDestroy | undefined>;
  declare readonly resolvedApplyMode: pulumi.Output<string>;
  declare readonly timeouts: pulumi.Output<outputs.machine.Timeout | undefined>;

  constructor(name: string, args: ConfigurationApplyArgs, opts: pulumi.CustomResourceOptions = {}) {
    const wiring = new Wiring("machine.ConfigurationApply", name, opts);
    const given = wiring.read(readers, args);
    const stash = new pulumi.Stash(
      wiring.nameOf("arguments"),
      { input: given },
      {
        ...wiring.optionsOf("arguments"),
        ignoreChanges: opts.ignoreChanges?.map(belowInput),
        additionalSecretOutputs: ["output"],
      },
    );
    const stored = pulumi.secret(stash.input) as pulumi.Output<ApplyArguments>;
    const values = wiring.effective(given, () => stored);
    const owner = wiring.owner(given);

    // Made before the apply and so deleted after it, and after all that depends on it.
    const resetting = stored.apply(async (known) => resetInputs(await owner, known));
    const reset = new local.Command(
      wiring.nameOf("reset"),
      {
        ...ENTRIES.reset.inputs,
        environment: pulumi.unsecret(resetting.environment),
        delete: pulumi.unsecret(resetting.apply((known) => known.delete)) as pulumi.Output<string>,
        stdin: resetting.stdin,
      },
      { ...wiring.optionsOf("reset"), customTimeouts: { delete: opts.customTimeouts?.delete } },
    );
    // From the arguments themselves. Their Stash waits for whatever the resource depends on, and the plan must not.
    const requestFor = async (known: ApplyArguments) => ({
      ...applyRequest(await owner, known),
      isSameMachine: (await migratedPlan().isConfirmed(sameMachinePhrase(name))) || undefined,
    });
    const wanted = wiring.derive(pulumi.output(values) as typeof stored, requestFor);
    const part: Part = { kind: "apply", name };
    const planned = orStopProgram(
      valueOf(wanted).then(async (request) => {
        if (request)
          await migratedPlan().clear(Object.assign(part, { request, follows: await upgradesBehind(wanted, wiring) }));
      }),
    );
    const stdin = wiring.derive(stored, async (known) => {
      await planned;
      return encodeRequest(await requestFor(known));
    });
    super(
      wiring.nameOf("apply"),
      { ...ENTRIES.apply.inputs, stdin },
      { ...wiring.optionsOf("apply", [reset]), ...wiring.workOptions(values) },
    );
    wiring.add(stash);
    wiring.add(reset);
    migratedPlan().declare(part, this, values.node);
    declareApply({ name, node: given.node, clientConfiguration: given.clientConfiguration, reset, apply: this });
    // Not `stdin`, which follows the stored arguments when their Stash is left out too.
    watchForLeftOut(name, this, () => wanted.apply(encodeRequest));
    watchForStagedConfig(this);

    // Outputs keep the comments that stored configs leave out.
    const input = coversArgument(opts.ignoreChanges, "machineConfigurationInput")
      ? values.machineConfigurationInput
      : (pulumi.secret(args.machineConfigurationInput ?? args.machineConfigurationInputWo) as pulumi.Output<string>);
    const patched = () =>
      wiring.derive(pulumi.all([input, values.configPatches]), async ([config, patches]) =>
        patchedConfig(await guardedTalosctl(), { config, patches, hidden: (await owner).hidden }),
      );
    const writeOnly = args.machineConfigurationInputWo !== undefined;
    const resolved = (mode: string) =>
      mode === "staged_if_needing_reboot" ? this.stdout.apply((text) => parseMachineRecord(text)?.mode) : mode;
    wiring.finish(this, "machine_configuration_apply", {
      ...nodeOutputs(values, args),
      applyMode: values.applyMode,
      configPatches: args.configPatches && values.configPatches,
      machineConfiguration: writeOnly ? pulumi.secret(undefined) : patched,
      machineConfigurationHash: () => pulumi.unsecret(patched().apply(sha256)),
      machineConfigurationInput: writeOnly ? pulumi.secret(undefined) : input,
      machineConfigurationInputWo: pulumi.secret(undefined),
      onDestroy: args.onDestroy && values.onDestroy,
      resolvedApplyMode: () => values.applyMode.apply(resolved),
    });
  }
}

function belowInput(path: string): string {
  const plain = path.replace(/^(\[")?(\w+)Wo\b/, "$1$2");
  return plain === "*" || plain === "[*]" ? "input" : `input${plain.startsWith("[") ? "" : "."}${plain}`;
}
