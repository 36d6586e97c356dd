// Puts the large patches back into a request, for code that has not read the state: the steps, and the ending of an
// update.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { NodeRequest } from "../formats/cluster/request-types";
import { decodePatch, patchFolder, sharedPatchesIn, withPatchTexts } from "../formats/shared-patch";
import { TalosStackError } from "../support/errors";
import { exportStack } from "../tools/pulumi/cli";
import { resourcesOf } from "../tools/pulumi/state";

/** For a create or an update, whose program has left its large patches on this disk. */
export function withPatchesOfProgram<R>(request: R, stack: string): R {
  const whole = withPatchTexts(request, (id) => decodePatch(readFileSync(join(patchFolder(stack), id), "utf8")));
  if (whole) return whole;
  throw new TalosStackError(`A large patch cannot be read from ${patchFolder(stack)}. Run pulumi up again.`);
}

/** For a destroy, which has no program. Pulumi deletes a patch's entry only after the nodes that name it. */
export async function withPatchesOfState(request: NodeRequest): Promise<NodeRequest> {
  if (!request.patches.some(({ shared }) => shared)) return request;
  const stored = sharedPatchesIn(resourcesOf(await exportStack(request.stack)));
  const whole = withPatchTexts(request, (id) => stored.find((patch) => patch.id === id));
  if (whole) return whole;
  throw new TalosStackError(`The state lacks a large patch of ${request.route.name}. Restore a backup of the state.`);
}
