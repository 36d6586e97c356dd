// The kinds of document that Talos registers, by the minor version that brought them.

const kinds = (list: string) => list.match(/\S+/g)!.map((name) => `${name}Config`);

const BY_VERSION: Record<number, string[]> = {
  7: kinds("EventSink ExtensionService KmsgLog NetworkDefaultAction NetworkRule SideroLink WatchdogTimer"),
  8: kinds("KubeSpanEndpoints TrustedRoots Volume"),
  10: kinds("Ethernet PCIDriverRebind UserVolume"),
  11: kinds("ExistingVolume RawVolume SwapVolume Zswap"),
  12: kinds(`Bond Bridge DHCPv4 DHCPv6 DummyLink HCloudVIP Hostname Layer2VIP Link LinkAlias OOM RegistryAuth
    RegistryMirror RegistryTLS Resolver StaticHost TimeSync VLAN Wireguard`),
  13: kinds("BlackholeRoute Environment ExternalVolume ImageVerification KubeSpan RoutingRule TCPProbe VRF"),
  14: kinds(`BGPInstance CRIBaseRuntimeSpec CRICustomization Container DiscoveryIdentity DiscoveryService EtcFile
    FilesystemScrub FilesystemTrim HTTPProbe ImageCache KernelModule KubeAPIServer KubeAPIServerCA KubeAdmissionControl
    KubeAggregatorCA KubeAuditPolicy KubeAuthentication KubeAuthorizer KubeCluster KubeControllerManager KubeCoreDNS
    KubeCredentialProvider KubeEtcdEncryption KubeExternalManifest KubeFlannelCNI KubeInlineManifest KubeNetwork
    KubeNode KubePrism KubeProxy KubeScheduler KubeServiceAccount KubeStaticPod KubeTalosAPIAccess Kubelet
    LVMLogicalVolume LVMVolumeGroup RAIDArray SecurityProfile Sysctl Sysfs UdevRules UnattendedInstall Veth`),
};

export const KINDS_SINCE: ReadonlyMap<string, number> = new Map(
  Object.entries(BY_VERSION).flatMap(([minor, list]) => list.map((kind) => [kind, Number(minor)] as const)),
);

/** Talos refuses these on a worker, where it passed over the fields that they replace. */
export const CONTROL_PLANE_KINDS: ReadonlySet<string> = new Set(
  kinds(`KubeAPIServer KubeAdmissionControl KubeAggregatorCA KubeAuditPolicy KubeAuthentication KubeAuthorizer
    KubeControllerManager KubeCoreDNS KubeEtcdEncryption KubeFlannelCNI KubeProxy KubeScheduler KubeServiceAccount
    KubeTalosAPIAccess`),
);
