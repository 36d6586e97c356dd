// Every setting of a machine config, with its place in both layouts: as a field of the v1alpha1 document, and in a
// document of its own. The facts are those of pkg/machinery/config in Talos 1.14.1.
//
// A place is a dotted path without list positions. A kind stands for all its documents, and `*` for any key.

export interface Setting {
  readonly fields: readonly string[];
  readonly documents: readonly string[];
  /**
   * - `same`: both places hold the same value.
   * - `negated`: the field says `disabled`, and the document `enabled`.
   * - `reshaped`: the document says it in another way.
   * - `section`: only a name for several settings that lie together.
   */
  readonly form: "same" | "negated" | "reshaped" | "section";
  /** Why a deprecated field has no place in a document. */
  readonly noSuccessor?: string;
  readonly isSecret?: boolean;
}

const places = (list: string) => list.match(/\S+/g) ?? [];
const row =
  (form: Setting["form"]) =>
  (fields: string, documents = ""): Setting => ({ fields: places(fields), documents: places(documents), form });
const [moved, negated, reshaped, section] = [row("same"), row("negated"), row("reshaped"), row("section")];
/** In the v1alpha1 document under every contract. */
const field = (path: string) => moved(path);
const documentOnly = (paths: string) => moved("", paths);
const dropped = (paths: string, noSuccessor: string): Setting => ({ ...moved(paths), noSuccessor });
const secret = (setting: Setting): Setting => ({ ...setting, isSecret: true });

const ALWAYS_ON = "Talos now always has this on";
const IN_THE_IMAGE = "it now belongs to the image, which the spec's image key describes";

const IDENTITY = {
  configVersion: field("version"),
  debug: field("debug"),
  persist: dropped("persist", ALWAYS_ON),
  machineType: field("machine.type"),
  machineToken: secret(field("machine.token")),
  talosCa: field("machine.ca.crt"),
  talosCaKey: secret(field("machine.ca.key")),
  talosAcceptedCas: field("machine.acceptedCAs"),
  machineSans: field("machine.certSANs"),
  bootstrapToken: secret(field("cluster.token")),
  clusterId: moved("cluster.id", "DiscoveryIdentityConfig.clusterID"),
  clusterSecret: secret(moved("cluster.secret", "DiscoveryIdentityConfig.clusterSecret")),
  clusterName: moved("cluster.clusterName", "KubeClusterConfig.clusterName"),
  endpoint: moved("cluster.controlPlane.endpoint", "KubeClusterConfig.endpoint"),
  // A field holds base64 of PEM, and a document the PEM itself.
  kubernetesCa: reshaped("cluster.ca.crt", "KubeAPIServerCAConfig.issuingCA.cert"),
  kubernetesCaKey: secret(reshaped("cluster.ca.key", "KubeAPIServerCAConfig.issuingCA.key")),
  kubernetesAcceptedCas: reshaped("cluster.acceptedCAs", "KubeAPIServerCAConfig.acceptedCAs"),
  aggregatorCa: reshaped("cluster.aggregatorCA.crt", "KubeAggregatorCAConfig.issuingCA.cert"),
  aggregatorCaKey: secret(reshaped("cluster.aggregatorCA.key", "KubeAggregatorCAConfig.issuingCA.key")),
  aggregatorAcceptedCas: documentOnly("KubeAggregatorCAConfig.acceptedCAs"),
  serviceAccountKey: secret(reshaped("cluster.serviceAccount.key", "KubeServiceAccountConfig.issuer.privateKey")),
  tokenIssuer: documentOnly("KubeServiceAccountConfig.issuer.issuerURL"),
  acceptedTokens: documentOnly("KubeServiceAccountConfig.accepted"),
  secretsEncryption: documentOnly("KubeEtcdEncryptionConfig.config"),
  secretboxKey: secret(
    reshaped(
      "cluster.secretboxEncryptionSecret",
      "KubeEtcdEncryptionConfig.config.resources.providers.secretbox.keys.secret",
    ),
  ),
  aescbcKey: secret(
    reshaped(
      "cluster.aescbcEncryptionSecret",
      "KubeEtcdEncryptionConfig.config.resources.providers.aescbc.keys.secret",
    ),
  ),
  adminKubeconfig: field("cluster.adminKubeconfig"),
};

const INSTALL = {
  install: section("machine.install", "UnattendedInstallConfig"),
  installerImage: moved("machine.install.image", "UnattendedInstallConfig.installer.image"),
  // Three ways to say one thing, each of which is read differently.
  installDiskPath: reshaped("machine.install.disk"),
  installDiskSelector: reshaped("machine.install.diskSelector"),
  installDiskExpression: documentOnly("UnattendedInstallConfig.provisioning.diskSelector.match"),
  installWipe: moved("machine.install.wipe", "UnattendedInstallConfig.provisioning.wipe"),
  installReboot: documentOnly("UnattendedInstallConfig.reboot"),
  installKernelArgs: dropped("machine.install.extraKernelArgs", IN_THE_IMAGE),
  installExtensions: dropped("machine.install.extensions", IN_THE_IMAGE),
  bootsImageCmdline: dropped("machine.install.grubUseUKICmdline", ALWAYS_ON),
  installBootloader: dropped("machine.install.bootloader machine.install.legacyBIOSSupport", IN_THE_IMAGE),
};

const NODE = {
  node: section("", "KubeNodeConfig"),
  nodeLabels: moved("machine.nodeLabels", "KubeNodeConfig.labels"),
  nodeAnnotations: moved("machine.nodeAnnotations", "KubeNodeConfig.annotations"),
  nodeTaints: moved("machine.nodeTaints", "KubeNodeConfig.taints"),
  // The document says this by the absence of a taint.
  schedulingOnControlPlanes: reshaped("cluster.allowSchedulingOnControlPlanes cluster.allowSchedulingOnMasters"),
  nodeSubnets: moved("machine.kubelet.nodeIP.validSubnets", "KubeNodeConfig.nodeIP.validSubnets"),
  registerWithFqdn: moved("machine.kubelet.registerWithFQDN", "KubeNodeConfig.registerWithFQDN"),
  skipNodeRegistration: moved("machine.kubelet.skipNodeRegistration", "KubeNodeConfig.skipNodeRegistration"),
  kubelet: section("machine.kubelet", "KubeletConfig"),
  kubeletImage: moved("machine.kubelet.image", "KubeletConfig.image"),
  kubeletArgs: moved("machine.kubelet.extraArgs", "KubeletConfig.extraArgs"),
  kubeletConfig: moved("machine.kubelet.extraConfig", "KubeletConfig.config"),
  registrationTaints: section(
    "machine.kubelet.extraConfig.registerWithTaints",
    "KubeletConfig.config.registerWithTaints",
  ),
  kubeletDns: moved("machine.kubelet.clusterDNS", "KubeletConfig.clusterDNS"),
  kubeletSeccomp: moved(
    "machine.kubelet.defaultRuntimeSeccompProfileEnabled",
    "KubeletConfig.defaultRuntimeSeccompProfileEnabled",
  ),
  kubeletMounts: dropped("machine.kubelet.extraMounts", "KubeletConfig has no extraMounts"),
  kubeletManifestsDirectory: dropped("machine.kubelet.disableManifestsDirectory", ALWAYS_ON),
  credentialProviders: moved("machine.kubelet.credentialProviderConfig", "KubeCredentialProviderConfig.configuration"),
  staticPods: reshaped("machine.pods", "KubeStaticPodConfig"),
  kubePrism: section("machine.features.kubePrism", "KubePrismConfig"),
  // The document's presence turns it on, as it does for the access to the Talos API.
  kubePrismEnabled: reshaped("machine.features.kubePrism.enabled"),
  kubePrismPort: moved("machine.features.kubePrism.port", "KubePrismConfig.port"),
  kubePrismServerName: documentOnly("KubePrismConfig.tlsServerName"),
};

const CONTROL_PLANE = {
  apiServer: section("cluster.apiServer", "KubeAPIServerConfig"),
  apiServerImage: moved("cluster.apiServer.image", "KubeAPIServerConfig.image"),
  apiServerArgs: moved("cluster.apiServer.extraArgs", "KubeAPIServerConfig.extraArgs"),
  apiServerEnv: moved("cluster.apiServer.env", "KubeAPIServerConfig.env"),
  apiServerResources: moved("cluster.apiServer.resources", "KubeAPIServerConfig.resources"),
  apiServerSans: moved("cluster.apiServer.certSANs", "KubeAPIServerConfig.certExtraSANs"),
  apiServerPort: moved("cluster.controlPlane.localAPIServerPort", "KubeAPIServerConfig.apiPort"),
  apiServerProbes: documentOnly("KubeAPIServerConfig.startupProbes"),
  apiServerVolumes: dropped("cluster.apiServer.extraVolumes", "KubeAPIServerConfig has no extraVolumes"),
  podSecurityPolicy: dropped("cluster.apiServer.disablePodSecurityPolicy", "Kubernetes 1.25 removed these policies"),
  admissionPlugins: reshaped("cluster.apiServer.admissionControl", "KubeAdmissionControlConfig"),
  auditPolicy: moved("cluster.apiServer.auditPolicy", "KubeAuditPolicyConfig.configuration"),
  authorizers: reshaped("cluster.apiServer.authorizationConfig", "KubeAuthorizerConfig"),
  authentication: documentOnly("KubeAuthenticationConfig.configuration"),

  controlPlaneSwitches: section("machine.controlPlane"),
  controllerManager: section("cluster.controllerManager", "KubeControllerManagerConfig"),
  controllerManagerEnabled: negated(
    "machine.controlPlane.controllerManager.disabled",
    "KubeControllerManagerConfig.enabled",
  ),
  controllerManagerImage: moved("cluster.controllerManager.image", "KubeControllerManagerConfig.image"),
  controllerManagerArgs: moved("cluster.controllerManager.extraArgs", "KubeControllerManagerConfig.extraArgs"),
  controllerManagerEnv: moved("cluster.controllerManager.env", "KubeControllerManagerConfig.env"),
  controllerManagerResources: moved("cluster.controllerManager.resources", "KubeControllerManagerConfig.resources"),
  controllerManagerVolumes: dropped(
    "cluster.controllerManager.extraVolumes",
    "KubeControllerManagerConfig has no extraVolumes",
  ),

  scheduler: section("cluster.scheduler", "KubeSchedulerConfig"),
  schedulerEnabled: negated("machine.controlPlane.scheduler.disabled", "KubeSchedulerConfig.enabled"),
  schedulerImage: moved("cluster.scheduler.image", "KubeSchedulerConfig.image"),
  schedulerArgs: moved("cluster.scheduler.extraArgs", "KubeSchedulerConfig.extraArgs"),
  schedulerEnv: moved("cluster.scheduler.env", "KubeSchedulerConfig.env"),
  schedulerResources: moved("cluster.scheduler.resources", "KubeSchedulerConfig.resources"),
  schedulerConfig: moved("cluster.scheduler.config", "KubeSchedulerConfig.config"),
  schedulerVolumes: dropped("cluster.scheduler.extraVolumes", "KubeSchedulerConfig has no extraVolumes"),

  etcd: section("cluster.etcd"),
  etcdImage: field("cluster.etcd.image"),
  etcdCa: field("cluster.etcd.ca.crt"),
  etcdCaKey: secret(field("cluster.etcd.ca.key")),
  etcdArgs: field("cluster.etcd.extraArgs"),
  etcdAdvertisedSubnets: field("cluster.etcd.advertisedSubnets cluster.etcd.subnet"),
  etcdListenSubnets: field("cluster.etcd.listenSubnets"),
};

const MANIFESTS = {
  clusterNetwork: section("cluster.network", "KubeNetworkConfig"),
  podSubnets: moved("cluster.network.podSubnets", "KubeNetworkConfig.podSubnets"),
  serviceSubnets: moved("cluster.network.serviceSubnets", "KubeNetworkConfig.serviceSubnets"),
  dnsDomain: moved("cluster.network.dnsDomain", "KubeNetworkConfig.dnsDomain"),
  nodeMaskIPv4: documentOnly("KubeNetworkConfig.nodeCIDRMaskSizeIPv4"),
  nodeMaskIPv6: documentOnly("KubeNetworkConfig.nodeCIDRMaskSizeIPv6"),
  cni: section("cluster.network.cni", "KubeFlannelCNIConfig"),
  cniName: reshaped("cluster.network.cni.name"),
  cniManifests: reshaped("cluster.network.cni.urls"),
  flannelArgs: moved("cluster.network.cni.flannel.extraArgs", "KubeFlannelCNIConfig.extraArgs"),
  flannelPolicies: moved(
    "cluster.network.cni.flannel.kubeNetworkPoliciesEnabled",
    "KubeFlannelCNIConfig.kubeNetworkPoliciesEnabled",
  ),
  flannelMtu: documentOnly("KubeFlannelCNIConfig.backendMTU"),
  flannelBackend: documentOnly(
    "KubeFlannelCNIConfig.backendType KubeFlannelCNIConfig.backendPort KubeFlannelCNIConfig.backendExtraConfig",
  ),
  flannelResources: documentOnly("KubeFlannelCNIConfig.resources"),

  proxy: section("cluster.proxy", "KubeProxyConfig"),
  proxyEnabled: negated("cluster.proxy.disabled", "KubeProxyConfig.enabled"),
  proxyImage: moved("cluster.proxy.image", "KubeProxyConfig.image"),
  proxyMode: moved("cluster.proxy.mode", "KubeProxyConfig.mode"),
  // Beside the document's config file, kube-proxy ignores most flags.
  proxyArgs: reshaped("cluster.proxy.extraArgs", "KubeProxyConfig.extraArgs"),
  proxyConfig: documentOnly("KubeProxyConfig.config"),
  proxyResources: documentOnly("KubeProxyConfig.resources"),

  coreDns: section("cluster.coreDNS", "KubeCoreDNSConfig"),
  coreDnsEnabled: negated("cluster.coreDNS.disabled", "KubeCoreDNSConfig.enabled"),
  coreDnsImage: moved("cluster.coreDNS.image", "KubeCoreDNSConfig.image"),

  talosApiAccess: section("machine.features.kubernetesTalosAPIAccess", "KubeTalosAPIAccessConfig"),
  talosApiAccessEnabled: reshaped("machine.features.kubernetesTalosAPIAccess.enabled"),
  talosApiRoles: moved(
    "machine.features.kubernetesTalosAPIAccess.allowedRoles",
    "KubeTalosAPIAccessConfig.allowedRoles",
  ),
  talosApiNamespaces: moved(
    "machine.features.kubernetesTalosAPIAccess.allowedKubernetesNamespaces",
    "KubeTalosAPIAccessConfig.allowedKubernetesNamespaces",
  ),

  inlineManifests: reshaped("cluster.inlineManifests", "KubeInlineManifestConfig"),
  externalManifests: reshaped("cluster.extraManifests", "KubeExternalManifestConfig"),
  manifestHeaders: secret(reshaped("cluster.extraManifestHeaders", "KubeExternalManifestConfig.headers")),
  cloudProviderEnabled: field("cluster.externalCloudProvider.enabled"),
  cloudProviderManifests: field("cluster.externalCloudProvider.manifests"),
};

const NETWORK = {
  hostNetwork: section("machine.network"),
  hostname: moved("machine.network.hostname", "HostnameConfig.hostname"),
  automaticHostname: reshaped("machine.features.stableHostname", "HostnameConfig.auto"),
  /** Of the documents, each stops the DHCP that Talos runs on every link by default. */
  links: reshaped(
    "machine.network.interfaces",
    "LinkConfig BondConfig BridgeConfig VLANConfig DummyLinkConfig VethConfig VRFConfig WireguardConfig",
  ),
  dhcp: reshaped("machine.network.interfaces.dhcp machine.network.interfaces.vlans.dhcp", "DHCPv4Config DHCPv6Config"),
  vips: reshaped(
    "machine.network.interfaces.vip machine.network.interfaces.vlans.vip",
    "Layer2VIPConfig HCloudVIPConfig",
  ),
  wireguardKey: secret(reshaped("machine.network.interfaces.wireguard.privateKey", "WireguardConfig.privateKey")),
  linkAliases: documentOnly("LinkAliasConfig"),
  ethernet: documentOnly("EthernetConfig"),
  routing: documentOnly("BlackholeRouteConfig RoutingRuleConfig BGPInstanceConfig"),
  networkProbes: documentOnly("TCPProbeConfig HTTPProbeConfig"),
  firewallDefault: documentOnly("NetworkDefaultActionConfig.ingress"),
  firewallRules: documentOnly("NetworkRuleConfig"),
  resolver: section("", "ResolverConfig"),
  nameservers: reshaped("machine.network.nameservers", "ResolverConfig.nameservers"),
  searchDomains: moved("machine.network.searchDomains", "ResolverConfig.searchDomains.domains"),
  noDefaultSearchDomain: moved("machine.network.disableSearchDomain", "ResolverConfig.searchDomains.disableDefault"),
  hostDns: moved("machine.features.hostDNS", "ResolverConfig.hostDNS"),
  staticHosts: reshaped("machine.network.extraHostEntries", "StaticHostConfig"),
  kubeSpan: moved("machine.network.kubespan", "KubeSpanConfig"),
  kubeSpanEndpoints: documentOnly("KubeSpanEndpointsConfig"),
  discovery: reshaped("cluster.discovery", "DiscoveryServiceConfig"),
  sideroLink: documentOnly("SideroLinkConfig"),
  addressOrder: field("machine.features.nodeAddressSortAlgorithm"),
  time: section("machine.time", "TimeSyncConfig"),
  timeSyncEnabled: negated("machine.time.disabled", "TimeSyncConfig.enabled"),
  timeServers: moved("machine.time.servers", "TimeSyncConfig.ntp.servers"),
  timeBootTimeout: moved("machine.time.bootTimeout", "TimeSyncConfig.bootTimeout"),
  timeSources: documentOnly("TimeSyncConfig.ntp.useNTS TimeSyncConfig.ptp"),
};

const STORAGE = {
  systemVolumes: documentOnly("VolumeConfig"),
  stateEncryption: moved("machine.systemDiskEncryption.state", "VolumeConfig/STATE.encryption"),
  ephemeralEncryption: moved("machine.systemDiskEncryption.ephemeral", "VolumeConfig/EPHEMERAL.encryption"),
  /** Those that Talos makes itself, on a disk that a selector picks. */
  dataVolumes: documentOnly("UserVolumeConfig RawVolumeConfig SwapVolumeConfig"),
  attachedVolumes: documentOnly("ExistingVolumeConfig ExternalVolumeConfig"),
  dataDisks: dropped("machine.disks", "a UserVolumeConfig would be a new, empty volume at another path"),
  raidArrays: documentOnly("RAIDArrayConfig"),
  logicalVolumes: documentOnly("LVMVolumeGroupConfig LVMLogicalVolumeConfig"),
  filesystemCare: documentOnly("FilesystemTrimConfig FilesystemScrubConfig"),
  zswap: documentOnly("ZswapConfig"),
  diskQuotas: field("machine.features.diskQuotaSupport"),
};

const SYSTEM = {
  registries: section("machine.registries"),
  registryMirrors: reshaped("machine.registries.mirrors", "RegistryMirrorConfig"),
  registryLogins: reshaped("machine.registries.config.*.auth", "RegistryAuthConfig"),
  registryPasswords: secret(reshaped("machine.registries.config.*.auth.password", "RegistryAuthConfig.password")),
  registryTls: reshaped("machine.registries.config.*.tls", "RegistryTLSConfig"),
  trustedRoots: documentOnly("TrustedRootsConfig"),
  imageVerification: documentOnly("ImageVerificationConfig"),
  imageCache: moved("machine.features.imageCache.localEnabled", "ImageCacheConfig.local.enabled"),
  runtimeSpec: moved("machine.baseRuntimeSpecOverrides", "CRIBaseRuntimeSpecConfig.overrides"),
  files: dropped("machine.files", "only some files have a successor, in EtcFileConfig or CRICustomizationConfig"),
  fileDocuments: documentOnly("EtcFileConfig CRICustomizationConfig"),
  environment: moved("machine.env", "EnvironmentConfig.variables"),
  sysctls: moved("machine.sysctls", "SysctlConfig.params"),
  sysfs: moved("machine.sysfs", "SysfsConfig.params"),
  udevRules: moved("machine.udev.rules", "UdevRulesConfig.rules"),
  kernel: section("machine.kernel"),
  kernelModules: reshaped("machine.kernel.modules", "KernelModuleConfig"),
  pciDrivers: documentOnly("PCIDriverRebindConfig"),
  seccompProfiles: field("machine.seccompProfiles"),
  workloadIsolation: documentOnly("SecurityProfileConfig.workloadIsolation"),
  apiChecks: dropped("machine.features.rbac machine.features.apidCheckExtKeyUsage", ALWAYS_ON),
  logging: field("machine.logging"),
  events: documentOnly("KmsgLogConfig EventSinkConfig"),
  outOfMemory: documentOnly("OOMConfig"),
  watchdog: documentOnly("WatchdogTimerConfig"),
  extensionServices: documentOnly("ExtensionServiceConfig"),
  containers: documentOnly("ContainerConfig"),
};

export const SETTINGS = {
  ...IDENTITY,
  ...INSTALL,
  ...NODE,
  ...CONTROL_PLANE,
  ...MANIFESTS,
  ...NETWORK,
  ...STORAGE,
  ...SYSTEM,
};

export type SettingName = keyof typeof SETTINGS;
