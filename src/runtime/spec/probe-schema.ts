import * as z from "zod";
import * as field from "./fields";

const workload = field.matching(/^[a-z0-9-]+\/[a-z0-9.-]+$/, "Use NAMESPACE/NAME, such as kube-system/coredns.");
const KINDS = ["deployment", "daemonSet", "statefulSet", "resource", "command", "url"] as const;

export const probeSchema = z
  .strictObject({
    deployment: workload.optional().describe("NAMESPACE/NAME. All replicas must be available."),
    daemonSet: workload.optional().describe("NAMESPACE/NAME. All pods must be available."),
    statefulSet: workload.optional().describe("NAMESPACE/NAME. All replicas must be available."),
    resource: field
      .matching(/^([a-z0-9.-]+\/)?v\w+\/\w+$/, "Use GROUP/VERSION/KIND, such as ceph.rook.io/v1/CephCluster or v1/Pod.")
      .optional()
      .describe("GROUP/VERSION/KIND. There must be a match, and expr must be true of each."),
    namespace: field.dnsName.optional().describe("Narrows resource to one namespace."),
    name: field
      .matching(/^[\w.:-]{1,253}$/, "Use the name of one object.")
      .optional()
      .describe("Narrows resource to one name."),
    labels: z.record(field.kubernetesKey, field.labelValue).optional().describe("Narrows resource by labels."),
    expr: z.string().trim().min(1).max(10_000).optional().describe("A CEL expression over object and status."),
    command: z
      .array(z.union([z.string(), z.number(), z.boolean()]), "Give a list of arguments, such as [./scripts/ready.sh].")
      .min(1)
      .transform((words) => words.map(String))
      .optional()
      .describe("A program and its arguments, run in the project's folder. It must exit 0."),
    url: field.webUrl.optional().describe("Fetched from where Pulumi runs."),
    status: field.whole(100, 599).optional().describe("By default, any 2xx."),
    timeout: field.duration.optional().describe("How long to wait for this probe, in place of the usual limit."),
  })
  .refine(
    (probe) => KINDS.filter((kind) => probe[kind]).length === 1 && (!probe.status || probe.url),
    "Give each probe exactly one of deployment, daemonSet, statefulSet, resource, command and url; status goes with url.",
  )
  .refine(
    ({ resource, expr, namespace, name, labels }) => (resource ? expr : !(expr ?? namespace ?? name ?? labels)),
    "A probe with resource needs expr, and only such a probe takes expr, namespace, name and labels.",
  );
