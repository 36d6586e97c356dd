import { OLD_TYPES } from "../../runtime/formats/compat/old-urns";
import { InputError } from "../../runtime/support/errors";
import { describeUrn } from "../../runtime/tools/pulumi/state";
import type { PreviewedChange, Preview } from "./preview";
import { differences, UNKNOWN } from "./value-differences";

const isSecrets = ({ type }: PreviewedChange) => OLD_TYPES.get(type) === "secrets";
const isApply = ({ type }: PreviewedChange) => OLD_TYPES.get(type) === "apply";

/** The migration sends nothing to a node, so a change that is waiting for one would be lost or slip in later. */
export function refusePendingTalosChanges(stack: string, { changes }: Preview): void {
  const talos = changes.filter(({ type }) => type.startsWith("talos:"));
  // The old provider renews its client certificate as an update with no changed input, and all that uses it follows.
  const isRenewing = talos.some((change) => isSecrets(change) && change.op === "update");
  const pending = talos.flatMap((change) => {
    const title = `${change.op} ${describeUrn(change.urn)}`;
    if (change.op !== "update") return [title];
    if (!isSecrets(change) && !isApply(change)) return [];
    const paths = differences(change.oldInputs, change.newInputs)
      .filter(({ path, after }) => !(isRenewing && (path.startsWith("clientConfiguration") || after === UNKNOWN)))
      .map(({ path }) => path);
    return paths.length > 0 ? [`${title} (${paths.join(", ")})`] : [];
  });
  if (pending.length === 0) return;
  throw new InputError(
    [
      `Stack ${stack} has pending changes to its nodes or secrets under the old provider:`,
      ...pending.map((line) => `  ${line}`),
      "Nothing was changed. Deploy them with pulumi up, or take them out of the program, and run this again.",
    ].join("\n"),
  );
}
