import type { NodeRequest } from "../../formats/cluster/request-types";
import { isLargeRequest, packingOf, packRequest, unpackRequest } from "../../formats/packed-request";
import { encodeRequest } from "../../formats/request";
import { openState } from "../open-state";
import { orStopProgram } from "../program";
import { isMocked } from "../sdk-internals";
import type { ClusterPlan } from "./cluster-plan";

/**
 * A node's request, packed. If the stored request means the same, its bytes are kept, so that the preview shows no
 * diff.
 */
export async function nodeStdin({ live }: Pick<ClusterPlan, "live">, request: NodeRequest): Promise<string> {
  const encoded = encodeRequest(request);
  const entry = live.get(request.route.name);
  const hasConfig = entry?.record.digest === request.digest;
  const isStoredPlain = hasConfig ? entry.record.packing === undefined : request.reserved;
  // A test under mocks has no state whose size matters, and may want to read the request.
  if ((isStoredPlain || isMocked()) && !isLargeRequest(encoded)) return encoded;
  const packed = packRequest(encoded, request.stack);
  // The record has a hash of the stored bytes, so a preview with no change decrypts nothing.
  if (!hasConfig || entry.record.packing === packingOf(packed)) return packed;
  const stored = (await orStopProgram(openState())).get(entry.resource.urn)?.stdin;
  return typeof stored === "string" && unpackRequest(stored) === encoded ? stored : packed;
}
