import * as z from "zod";
import * as field from "./fields";

const workload = field.matching(/^[a-z0-9-]+\/[a-z0-9.-]+$/, "Use NAMESPACE/NAME, such as kube-system/coredns.");

export const probeSchema = z
  .strictObject({
    deployment: workload.optional().describe("NAMESPACE/NAME. All replicas must be available."),
    daemonSet: workload.optional().describe("NAMESPACE/NAME. All pods must be available."),
    url: field.webUrl.optional().describe("Fetched from where Pulumi runs."),
    status: field.whole(100, 599).optional().describe("By default, any 2xx."),
  })
  .refine(
    ({ deployment, daemonSet, url, status }) =>
      [deployment, daemonSet, url].filter(Boolean).length === 1 && (!status || url),
    "Give each probe exactly one of deployment, daemonSet and url; status goes with url.",
  );
