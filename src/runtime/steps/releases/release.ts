import { applyRelease } from "../../features/helm/apply-release";
import { awaitProbes } from "../../features/helm/release-gate";
import { probeAccessOf } from "../../formats/cluster/releases";
import type { ProbesRequest, ReleaseRecord, ReleaseRequest } from "../../formats/cluster/releases";
import { parseRecord } from "../../formats/version";
import { parseDuration } from "../../support/wait";
import type { Handler } from "../handler";

export const handleRelease: Handler<ReleaseRequest> = async (request, context) => {
  if (context.verb === "delete") {
    await (await import("./release-delete.js")).removeRelease(request, context);
    return "";
  }
  const previous = context.verb === "update" ? (parseRecord(context.previous) as ReleaseRecord | undefined) : undefined;
  return JSON.stringify(await applyRelease(request, context, { previous }));
};

/** After the last release, when every workload that the spec's probes name is due. */
export const handleProbes: Handler<ProbesRequest> = async (request, { log, talosctl }) => {
  const access = probeAccessOf(request, talosctl.masker);
  await log.step("verify", undefined, () => awaitProbes(access, request.probes, parseDuration(request.timeout)!, log));
  return "";
};
