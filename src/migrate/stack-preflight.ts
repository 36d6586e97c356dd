import { exportPlaintext } from "../runtime/features/backup/stack-backup";
import type { StackPlace } from "../runtime/tools/pulumi/project";
import { ADOPT_STEPS } from "../runtime/features/remnants/remnant";
import { isOldEntry, stateRemnants } from "../runtime/features/remnants/state-remnants";
import type { ProviderDefaults } from "../runtime/formats/compat/provider-defaults";
import { mapLimited } from "../runtime/support/concurrency";
import { hasCode, InputError, messageOf } from "../runtime/support/errors";
import { stableJson } from "../runtime/support/json";
import { shortStackName } from "../runtime/support/project";
import { Masker } from "../runtime/talos/mask";
import { checkPulumiVersion, exportStack } from "../runtime/tools/pulumi/cli";
import { listedName, listStacks, qualifiedName } from "../runtime/tools/pulumi/project";
import { resourcesOf, unwrapSecrets } from "../runtime/tools/pulumi/state";
import type { StackState } from "../runtime/tools/pulumi/state";
import { refuseLockedStack, settleAdvice } from "../runtime/tools/pulumi/locks";
import { defaultsInState } from "./state";

export interface StackToMigrate extends StackPlace {
  readonly organization: string;
  /** As the backend holds it, with secrets encrypted. */
  readonly stored: StackState;
  readonly plaintext: StackState;
  readonly defaults: ProviderDefaults;
  readonly mask: (text: string) => string;
}

export interface StackSelection {
  readonly stacks: StackToMigrate[];
  /** The project's stacks that were not asked for. */
  readonly others: string[];
}

/** The named stacks, or else all. */
export async function chooseStacks(directory: string, named: readonly string[], otherwise = "") {
  const [listed] = await Promise.all([listStacks(directory).catch(explainDamage), checkPulumiVersion()]);
  const all = listed.map(({ name }) => name);
  const chosen = named.length > 0 ? [...new Set(named.map((name) => name.trim()))] : all;
  if (chosen.length === 0) {
    throw new InputError(
      `This project has no stack on the current backend. Check it with pulumi whoami --verbose${otherwise}.`,
    );
  }
  const twice = chosen.map(shortStackName).find((name, index, names) => names.indexOf(name) !== index);
  if (twice) throw new InputError(`Several stacks are named ${twice}. Choose one with --stack ORGANIZATION/${twice}.`);
  const taken = chosen.map((stack) => listedName(stack, listed));
  return { chosen, all, others: all.filter((name) => !taken.includes(name)) };
}

/** Reads the named stacks, or else all, and keeps those that hold anything of the old provider's. */
export async function selectStacks(directory: string, named: readonly string[], inCode?: ProviderDefaults) {
  const { chosen, all, others } = await chooseStacks(
    directory,
    named,
    ", or pass --code-only to convert only the code",
  );
  const stacks = await mapLimited(chosen, 2, (stack) => readStack({ directory, stack }, all, inCode));
  return { stacks: stacks.flatMap((stack) => stack ?? []), others } satisfies StackSelection;
}

function explainDamage(error: unknown): never {
  if (!hasCode(error, "damaged-state")) throw error;
  throw new InputError(
    `A stack's state in the backend is truncated or damaged: ${messageOf(error)}\nRestore it from a backup first.`,
    { cause: error },
  );
}

async function readStack(
  place: StackPlace,
  all: string[],
  inCode?: ProviderDefaults,
): Promise<StackToMigrate | undefined> {
  const { directory: cwd, stack } = place;
  const stored = await exportStack(stack, { cwd }).catch((error: unknown) => {
    if (!hasCode(error, "no-such-stack")) return explainDamage(error);
    throw new InputError(`There is no stack ${stack}. The stacks are: ${all.join(", ")}.`, { cause: error });
  });
  const remnants = stateRemnants(stack, stored);
  if (remnants.length === 0) return undefined;
  const wrapped = remnants.find(({ needsAdopt }) => needsAdopt);
  if (wrapped) {
    throw new InputError(
      `Stack ${stack} holds ${wrapped.message}, which cannot be converted: ${wrapped.needsAdopt}.\n${ADOPT_STEPS}`,
    );
  }
  await refuseLockedStack(place);
  if (stored.deployment?.pending_operations?.length) {
    throw new InputError(
      `Stack ${stack} has pending operations from an update that was interrupted. Nothing was changed. ` +
        settleAdvice(stack),
    );
  }
  const [plaintext, qualified] = await Promise.all([exportPlaintext(place), qualifiedName(place)]);
  const defaults = defaultsInState(plaintext) ?? inCode;
  if (!defaults) {
    throw new InputError(
      `Neither the state of stack ${stack} nor a lock file says which version of the Talos provider it used. ` +
        "Put that exact version in package.json, and run this again.",
    );
  }
  const masker = new Masker();
  for (const { outputs } of resourcesOf(plaintext).filter(isOldEntry)) masker.addData(unwrapSecrets(outputs));
  const organization = qualified.split("/")[0]!;
  return { ...place, organization, stored, plaintext, defaults, mask: masker.mask };
}

/** Without the manifest, which a state server stamps anew for each export. */
const contentOf = (state: StackState) => stableJson([resourcesOf(state), state.deployment?.pending_operations ?? []]);

/** No lock spans an export and an import, so this is the last look before the state is replaced. */
export async function refuseChangedState(stack: StackPlace & Pick<StackToMigrate, "stored">): Promise<void> {
  await refuseLockedStack(stack);
  const current = await exportStack(stack.stack, { cwd: stack.directory });
  if (contentOf(current) === contentOf(stack.stored)) return;
  throw new InputError(
    `The state of stack ${stack.stack} has changed since it was read, so it was left alone. ` +
      "Pause whatever else updates it, such as a pipeline, and run this again.",
  );
}
