import * as z from "zod";
import { isDnsName } from "../support/hosts";
import { ignoreBudgets } from "../talos/settings";
import { airgapSchema } from "./airgap/schema";
import { installDiskSchema } from "./disk-schema";
import * as field from "./fields";
import { imageSchema, ownImageSchema } from "./image-schema";
import { hcloudSchema, proxmoxSchema } from "./machine-schema";
import { probeSchema } from "./probe-schema";
import { releaseSchema } from "./releases/schema";

export const SPEC_VERSION = 1;
export const MAX_NODES = 5000;

const patches = z.array(z.union([z.string(), z.record(z.string(), z.unknown()), z.array(z.unknown())]));
const onRemove = field.oneOf("keep", "reset", "delete");
const link = field.matching(/^[\w.:-]{1,63}$/, "Use a link name, such as eth0.");
const name = z.string().refine(isDnsName, "Use lower-case letters, digits and hyphens, as in a hostname.");
const someVars = z.union([z.string(), z.record(z.string(), z.unknown())]);
const vars = z.union([someVars, z.array(someVars)], "Give a mapping, the path of a YAML file, or a list of these.");

export const nodeSchema = z.strictObject({
  role: field.oneOf("controlplane", "worker").describe("controlplane or worker."),
  pool: field.dnsName.optional().describe("The pool whose keys it inherits."),
  address: field.host.describe("Its own IP address or DNS name."),
  maintenanceAddress: field.hostAndPort.optional().describe("Where it answers before its first config."),
  endpoint: field.hostAndPort
    .optional()
    .describe("What to dial instead: its public address, or a control plane that forwards."),
  machine: field.text.optional().describe("Names the hardware, such as a VM's id. A new value means a new machine."),
  hostname: field.dnsName.optional().describe("By default its name. auto leaves it to Talos."),
  fingerprint: field
    .matching(/^[A-Za-z0-9+/]{43}=$/, "Copy the fingerprint from the node's console: 44 characters, ending in =.")
    .optional()
    .describe("From its console. It proves who receives the first config."),
  skip: field.flag.optional().meta({ description: "Keeps the node without contacting it.", default: false }),
  talosVersion: field.release("v1.12.6").optional().describe("Overrides the cluster's, for a canary."),
  installDisk: installDiskSchema.optional().describe("Overrides the cluster's."),
  image: ownImageSchema.optional().describe("Lists add to the cluster's; other keys override."),
  vipLink: link.optional().describe("Overrides vip.link."),
  vars: vars.optional().describe("Merged over the cluster's."),
  installerImage: field.image.optional().describe("Overrides the cluster's."),
  labels: z.record(field.kubernetesKey, field.labelValue).default({}).describe("Kubernetes labels."),
  taints: z
    .record(field.kubernetesKey, field.taintValue)
    .default({})
    .describe("Kubernetes taints, as KEY: VALUE:EFFECT."),
  patches: patches.default([]).describe("Its own patches, applied last."),
  onRemove: onRemove.optional().describe("Overrides the cluster's."),
  proxmox: proxmoxSchema.optional().describe("Merged over the cluster's."),
  hcloud: hcloudSchema.optional().describe("Merged over the cluster's."),
});

export const poolSchema = nodeSchema
  .omit({
    pool: true,
    address: true,
    maintenanceAddress: true,
    endpoint: true,
    machine: true,
    hostname: true,
    fingerprint: true,
  })
  .extend({
    role: nodeSchema.shape.role.optional().describe("The role of its nodes."),
    patches: patches.default([]).describe("Talos patches, after the role's and those in patches/pool/NAME/."),
    batchSize: field.whole(1, MAX_NODES).optional().describe("Overrides rollout.workerBatchSize."),
    probes: z.array(probeSchema).optional().describe("Added to the cluster's for these nodes."),
    soak: field.duration.optional().describe("Added to rollout.soak for these nodes."),
  });

export const specSchema = z.strictObject({
  extends: field.text.optional().describe("A file whose keys this one starts from."),
  version: field.whole(1, 1_000_000).describe("The file's format: 1."),
  name: field
    .matching(
      /^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/,
      "Use up to 63 ASCII letters, digits, dots, hyphens and underscores.",
    )
    .describe("The cluster's name."),
  endpoint: field.apiEndpoint.optional().describe("The Kubernetes API's URL. By default, port 6443 of the VIP."),
  vip: z
    .strictObject({
      address: field.ip.describe("A free address on the control planes' subnet."),
      link: link.describe("Its link, such as eth0 or bond0.20."),
    })
    .optional()
    .describe("A virtual IP that the control planes share."),
  talosVersion: field.release("v1.12.6").describe("Raising it upgrades the nodes. Lowering it needs a phrase."),
  kubernetesVersion: field.release("v1.35.2").describe("Raising it upgrades Kubernetes."),
  contract: field.contract.describe("The machine configs' layout, such as v1.12. upgrade-contract raises it."),
  podSubnets: z.array(field.subnet).min(1).max(2).default(["10.244.0.0/16"]).describe("One for each IP family."),
  serviceSubnets: z.array(field.subnet).min(1).max(2).default(["10.96.0.0/12"]).describe("One for each IP family."),
  extraSANs: z.array(field.san).default([]).describe("More names for both APIs' certificates."),
  cni: field
    .oneOf("flannel", "cilium", "none")
    .default("flannel")
    .describe("flannel, cilium (also without kube-proxy; a release or GitOps installs it) or none."),
  allowSchedulingOnControlPlanes: field.flag.default(false).describe("Whether control planes run workloads."),
  installDisk: installDiskSchema
    .default("/dev/sda")
    .describe("The disk that Talos erases: a path, or keys that match exactly one."),
  installerImage: field.image.optional().describe("Your own installer. Without a tag it follows talosVersion."),
  image: imageSchema.prefault({}).describe("The Image Factory's installer. Changing it upgrades the nodes."),
  protect: field.flag.default(true).describe("Refuses pulumi destroy."),
  onRemove: onRemove
    .default("keep")
    .describe("keep a removed machine's data, or reset it. delete says that the program deletes the machine."),
  proxmox: proxmoxSchema.optional().describe("The VMs of a program that creates them on Proxmox VE."),
  hcloud: hcloudSchema.optional().describe("The servers of a program that creates them on Hetzner Cloud."),
  rollout: z
    .strictObject({
      workerBatchSize: field.whole(1, MAX_NODES).default(1).describe("How many workers change at once."),
      soak: field.duration.optional().describe("How long the cluster must stay healthy between batches."),
      reboot: field
        .oneOf("drain", "stage", "refuse")
        .default("drain")
        .describe("If a change needs one: drain, stage or refuse."),
      allowQuorumLoss: field.flag.default(false).describe("Skips the check of etcd's quorum."),
      ignoreBudgets: ignoreBudgets.describe(
        "Disruption budgets that never allow an eviction, as NAMESPACE/NAME. A drain stops their pods.",
      ),
      onFailure: field
        .oneOf("undo", "keep")
        .optional()
        .describe("undo, the default, takes back a config that makes its node worse. keep leaves it."),
      rebootMode: field
        .oneOf("kexec", "powercycle")
        .optional()
        .describe("kexec, the default, skips the firmware where Talos can. powercycle does not."),
      storageChecks: field.flag
        .optional()
        .meta({ description: "Waits for Longhorn, Ceph and CloudNativePG before a node goes down.", default: true }),
      maxRemovals: field
        .whole(0, MAX_NODES)
        .default(1)
        .describe("How many nodes one update may remove without confirm."),
    })
    .prefault({})
    .describe("How changes reach a running cluster."),
  confirm: z.array(field.text).default([]).describe("Phrases that allow refused changes, such as remove cp-2."),
  timeouts: z
    .strictObject({
      node: field.duration.default("10m").describe("For a node to answer, install or reboot."),
      health: field.duration.default("10m").describe("For etcd, the Kubernetes API and the probes."),
      drain: field.duration.default("5m").describe("For a node's pods to leave."),
      upgrade: field.duration.default("30m").describe("For one node's upgrade, or Kubernetes's."),
      storage: field.duration
        .optional()
        .meta({ description: "For storage to get its redundancy back.", default: "2h" }),
    })
    .prefault({})
    .describe("How long each wait may last."),
  probes: z
    .array(probeSchema)
    .default([])
    .describe("What must be healthy before a node goes down, and after each change."),
  releases: z.array(releaseSchema).max(500).default([]).describe("Helm releases, installed in this order."),
  airgap: airgapSchema.optional().describe("Takes all images and charts from a bundle."),
  patches: z
    .strictObject({
      all: patches.default([]).describe("For every node."),
      controlplane: patches.default([]).describe("For control planes."),
      worker: patches.default([]).describe("For workers."),
    })
    .prefault({})
    .describe("Talos patches, inline or by path."),
  vars: vars.optional().describe("Variables for .yaml.tpl patches: a mapping, a path, or a list of both."),
  pools: z.record(name, poolSchema).default({}).describe("Keys that groups of nodes share."),
  nodes: z.record(name, nodeSchema).describe("The nodes by name, in rollout order."),
});

/** A checked spec with its defaults filled in, and each node with the values of its pool. */
export type Spec = z.output<typeof specSchema>;
export type SpecNode = z.output<typeof nodeSchema>;
export type SpecPool = z.output<typeof poolSchema>;

/** For editors, which read an unquoted 1.12 or true as a number or a boolean where the spec takes the text. */
export function specJsonSchema(): object {
  const schema = z.toJSONSchema(specSchema, {
    io: "input",
    target: "draft-7",
    override: ({ zodSchema, jsonSchema, path }) => {
      // zod leaves out the default of a value that is tidied, since the input might not take it. Ours all do.
      const { def } = zodSchema._zod;
      const fallback = def.type === "default" ? def.defaultValue : z.globalRegistry.get(zodSchema)?.default;
      if (fallback !== undefined) jsonSchema.default = fallback;
      const loose = path.at(-1) === "contract" || path.at(-1) === "machine" || path.at(-2) === "labels";
      if (loose && jsonSchema.type === "string") Object.assign(jsonSchema, { type: ["string", "number", "boolean"] });
    },
  });
  return { title: "Talos cluster spec", ...schema };
}
