import { install } from "../project/package-managers";
import { planUpdate, type UpdatePlan } from "../project/update";
import { InputError, messageOf, TalosStackError } from "../runtime/support/errors";

/** Gives the project this release's runtime, the spec's JSON Schema, and the pipeline of a project with a spec. */
export async function planProjectChanges(directory: string): Promise<UpdatePlan> {
  const plan = await planUpdate({ directory, answers: { origin: "converted" } });
  if (plan.layout.directory === directory) return plan;
  throw new InputError(`${directory} has no talos-stack.json of its own. Run create-talos-stack migrate in it first.`);
}

export async function installRuntime({ layout, answers }: UpdatePlan): Promise<void> {
  await install(layout.packageDirectory, answers.packageManager, { runtimeChanged: true }).catch((error: unknown) => {
    throw new TalosStackError(`${messageOf(error)} Mend that, or pass --no-install and install by hand.`, {
      cause: error,
    });
  });
}
