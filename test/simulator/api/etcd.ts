import type { Alarm, EtcdCluster, Member } from "../etcd/cluster";
import { hasValidHash } from "../etcd/snapshot-file";
import type { SimulatedNode } from "../node";
import { ApiError, inChunks, type Methods } from "./protocol";

const decimalId = (member?: Member) => BigInt(`0x${member?.id ?? 0}`).toString();

const alarmReply = (alarms: Alarm[]) => ({
  alarms: alarms.map(({ member, alarm }) => ({ memberId: decimalId(member), alarm })),
});

/** A real node can take long to give up. The simulated one fails at once. */
export function localEtcd(node: SimulatedNode, needsQuorum = true): EtcdCluster {
  if (!node.etcd.running)
    throw new ApiError("DEADLINE_EXCEEDED", "error building etcd client: context deadline exceeded");
  if (needsQuorum && !node.etcd.healthy) throw new ApiError("UNAVAILABLE", "etcdserver: no leader");
  return node.etcd.cluster!;
}

export const etcdMethods: Methods = {
  Bootstrap: {
    handle(node, { recover, skipHashCheck }) {
      const { etcd } = node;
      if (!node.isControlPlane) {
        throw node.minor >= 13
          ? new ApiError("UNIMPLEMENTED", "bootstrap is only available on control plane nodes")
          : new ApiError("FAILED_PRECONDITION", "bootstrap can only be performed on a control plane node");
      }
      if (!etcd.mounted) throw new ApiError("FAILED_PRECONDITION", "bootstrap is not available yet");
      if (node.faults.timeNotInSync) throw new ApiError("FAILED_PRECONDITION", "time is not in sync yet");
      if (etcd.cluster) throw new ApiError("ALREADY_EXISTS", "etcd data directory is not empty");
      node.journal.record("bootstrap", { recover });
      // A snapshot that etcd cannot restore fails after the reply, where the caller does not see it.
      if (!recover) etcd.bootstrap();
      else if (etcd.upload && (skipHashCheck || hasValidHash(etcd.upload))) etcd.bootstrap(etcd.upload);
    },
  },
  EtcdRecover: { controlPlaneOnly: "etcd recover", handle: (node, { bytes }) => void (node.etcd.upload = bytes) },
  EtcdSnapshot: {
    role: "os:etcd:backup",
    controlPlaneOnly: "etcd snapshot",
    async handle(node) {
      const snapshot = await localEtcd(node, false).kubernetes.snapshot();
      node.journal.record("snapshot");
      return inChunks(snapshot);
    },
  },
  EtcdMemberList: {
    role: "os:reader",
    controlPlaneOnly: "member list",
    handle: (node) => ({
      members: localEtcd(node).members.map((member) => ({
        id: decimalId(member),
        hostname: member.hostname,
        peerUrls: [member.peerUrl],
        clientUrls: [member.peerUrl.replace(/2380$/, "2379")],
      })),
    }),
  },
  EtcdStatus: {
    role: "os:reader",
    controlPlaneOnly: "etcd status",
    handle(node) {
      const { leader, inUse, alarms } = localEtcd(node, false);
      const sizes = {
        dbSize: node.etcd.member!.size,
        dbSizeInUse: inUse,
        raftIndex: 900,
        raftAppliedIndex: 900,
        raftTerm: 2,
      };
      const versions = {
        protocolVersion: `3.${node.etcd.minor}.0`,
        storageVersion: `3.${node.etcd.cluster!.storageMinor}.0`,
      };
      const errors = [
        ...(leader ? [] : ["etcdserver: no leader"]),
        ...alarms.map(({ member, alarm }) => `memberID:${decimalId(member)} alarm:${alarm} `),
      ];
      return {
        status: { memberId: decimalId(node.etcd.member), leader: decimalId(leader), errors, ...sizes, ...versions },
      };
    },
  },
  EtcdAlarmList: {
    role: "os:reader",
    controlPlaneOnly: "etcd alarm list",
    handle: (node) => alarmReply(localEtcd(node).alarms),
  },
  EtcdAlarmDisarm: {
    role: "os:operator",
    controlPlaneOnly: "etcd alarm disarm",
    handle(node) {
      const cleared = localEtcd(node).disarm();
      node.journal.record("etcd-disarm");
      return alarmReply(cleared);
    },
  },
  EtcdDefragment: {
    role: "os:operator",
    controlPlaneOnly: "etcd defragment",
    handle(node) {
      node.etcd.member!.size = localEtcd(node, false).inUse;
      node.journal.record("etcd-defrag");
    },
  },
  EtcdLeaveCluster: {
    controlPlaneOnly: "etcd leave",
    handle(node) {
      localEtcd(node);
      node.etcd.leave();
    },
  },
  EtcdRemoveMemberByID: {
    controlPlaneOnly: "etcd remove member",
    handle(node, { id }) {
      const cluster = localEtcd(node);
      const member = cluster.members.find((candidate) => decimalId(candidate) === id);
      if (!member) throw new ApiError("NOT_FOUND", "etcdserver: member not found");
      cluster.remove(member);
      node.journal.record("etcd-remove", { member: member.hostname, of: member.node.name });
    },
  },
  EtcdForfeitLeadership: {
    controlPlaneOnly: "etcd forfeit leadership",
    handle(node) {
      const leader = localEtcd(node).forfeit(node.etcd.member!);
      node.journal.record("etcd-forfeit");
      return { member: leader?.hostname };
    },
  },
};
