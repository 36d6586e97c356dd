import { decodeRequest, packingOf, packRequest, unpackRequest } from "../formats/packed-request";
import type { Request } from "../formats/request";
import { isSecretEnvelope, unwrapSecrets, wrapSecret } from "../tools/pulumi/state";
import type { StateResource } from "../tools/pulumi/state";

type Values = Record<string, unknown>;

/** A decrypted entry of a Command, as if the program had sent it the edited text. A packed request stays packed. */
export function withEditedRequest(entry: StateResource, edit: (encoded: string) => string): StateResource {
  const { inputs, outputs } = entry;
  return {
    ...entry,
    ...(inputs && { inputs: edited(inputs, edit) }),
    ...(outputs && { outputs: edited(outputs, edit) }),
  };
}

function edited(values: Values, edit: (encoded: string) => string): Values {
  const stored = unwrapSecrets(values.stdin);
  if (typeof stored !== "string") return values;
  const before = unpackRequest(stored);
  const after = edit(before);
  if (after === before) return values;
  const packing = packingOf(stored);
  const stdin = packing ? packRequest(after, decodeRequest<Request>(after)!.stack) : after;
  const { stdout } = values;
  return {
    ...values,
    stdin: isSecretEnvelope(values.stdin) ? wrapSecret(stdin) : stdin,
    ...(packing && typeof stdout === "string" && { stdout: stdout.replace(packing, packingOf(stdin)!) }),
  };
}
