// What each minor version of Kubernetes took away, by the sources of its .0 release and the one before. A component
// that is given any of these exits at its start. docs/config-checks.md says how to add a release.
import type { Component } from "./components";

type ByVersion = Readonly<Record<number, string>>;

const REMOVED_GATES: ByVersion = {
  25: `CSIServiceAccountToken CSIVolumeFSGroupPolicy ConfigurableFSGroupPolicy EndpointSlice EndpointSliceNodeName
    EndpointSliceProxying GenericEphemeralVolume IPv6DualStack IngressClassNamespacedParams PodDisruptionBudget
    SelectorIndex StorageObjectInUseProtection TTLAfterFinished VolumeSubpath WindowsEndpointSliceProxying`,
  26: `CSIMigrationOpenStack CSRDuration DefaultPodTopologySpread DynamicKubeletConfig IndexedJob
    NonPreemptingPriority PodAffinityNamespaceSelector PodOverhead PreferNominatedNode ServiceLBNodePortControl
    ServiceLoadBalancerClass SuspendJob`,
  27: `CSIInlineVolume CSIMigration CSIMigrationAWS CSIMigrationAzureDisk ControllerManagerLeaderMigration
    DaemonSetUpdateSurge EphemeralContainers ExpandCSIVolumes ExpandInUsePersistentVolumes ExpandPersistentVolumes
    IdentifyPodOS LocalStorageCapacityIsolation NetworkPolicyEndPort StatefulSetMinReadySeconds`,
  28: `AdvancedAuditing CSIMigrationGCE CSIStorageCapacity DelegateFSGroupToCSIDriver DevicePlugins
    DisableAcceleratorUsageMetrics DryRun EndpointSliceTerminatingCondition KubeletCredentialProviders
    MixedProtocolLBService NetworkPolicyStatus PodHasNetworkCondition PodSecurity ServiceIPStaticSubrange
    ServiceInternalTrafficPolicy UserNamespacesStatelessPodsSupport WindowsHostProcessContainers`,
  29: `CSIMigrationvSphere CronJobTimeZone DownwardAPIHugePages GRPCContainerProbe JobMutableNodeSchedulingDirectives
    JobTrackingWithFinalizers LegacyServiceAccountTokenNoAutoGeneration MultiCIDRRangeAllocator OpenAPIV3
    ProbeTerminationGracePeriod RetroactiveDefaultStorageClass SeccompDefault TopologyManager`,
  30: `APISelfSubjectReview CSIMigrationAzureFile ExpandedDNSConfig ExperimentalHostUserNamespaceDefaulting
    IPTablesOwnershipCleanup KubeletPodResources KubeletPodResourcesGetAllocatable
    LegacyServiceAccountTokenTracking MinimizeIPTablesRestore ProxyTerminatingEndpoints RemoveSelfLink
    SecurityContextDeny`,
  31: `APIPriorityAndFairness CSIMigrationRBD CSINodeExpandSecret ConsistentHTTPGetHandlers
    CustomResourceValidationExpressions DefaultHostNetworkHostPortsInPodTemplates InTreePluginAWSUnregister
    InTreePluginAzureDiskUnregister InTreePluginAzureFileUnregister InTreePluginGCEUnregister
    InTreePluginOpenStackUnregister InTreePluginRBDUnregister InTreePluginvSphereUnregister JobReadyPods
    ReadWriteOncePod ServiceNodePortStaticSubrange SkipReadOnlyValidationGCE`,
  32: `CloudDualStackNodeIPs DRAControlPlaneController HPAContainerMetrics KMSv2 KMSv2KDF
    LegacyServiceAccountTokenCleanUp MinDomainsInPodTopologySpread NewVolumeManagerReconstruction
    NodeOutOfServiceVolumeDetach PodHostIPs ServerSideApply ServerSideFieldValidation StableLoadBalancerNodeSet
    ValidatingAdmissionPolicy ZeroLimitedNominalConcurrencyShares`,
  33: `APIListChunking AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint AppArmor AppArmorFields CPUManager
    DisableCloudProviders DisableKubeletCloudCredentialProviders EfficientWatchResumption JobPodFailurePolicy
    KubeProxyDrainingTerminatingNodes PDBUnhealthyPodEvictionPolicy PersistentVolumeLastPhaseTransitionTime
    RemainingItemCount VolumeCapacityPriority WatchBookmark`,
  34: `DevicePluginCDIDevices ElasticIndexedJob LegacySidecarContainers PodDisruptionConditions
    StatefulSetStartOrdinal`,
  35: `AllowServiceLBStatusOnNonLB ComponentSLIs CronJobsScheduledAnnotation LoadBalancerIPMode PodIndexLabel
    ProbeHostPodSecurityStandards SizeMemoryBackedVolumes StatefulSetAutoDeletePVC StrictCostEnforcementForVAP
    StrictCostEnforcementForWebhooks UserNamespacesPodSecurityStandards`,
  36: `CSIMigrationPortworx HonorPVReclaimPolicy InPlacePodVerticalScalingAllocatedStatus
    InTreePluginPortworxUnregister MemoryManager ServiceTrafficDistribution StructuredAuthorizationConfiguration
    TopologyAwareHints WatchFromStorageWithoutResourceVersion`,
  37: `APIServerTracing AnonymousAuthConfigurableEndpoints AnyVolumeDataSource AuthorizeNodeWithSelectors
    AuthorizeWithSelectors BtreeWatchCache ConsistentListFromCache GangScheduling JobBackoffLimitPerIndex
    JobPodReplacementPolicy JobSuccessPolicy LogarithmicScaleDown OrderedNamespaceDeletion PodLifecycleSleepAction
    PodLifecycleSleepActionAllowZero PreventStaticPodAPIReferences RelaxedDNSSearchValidation
    ResilientWatchCacheInitialization RetryGenerateName SchedulerQueueingHints SidecarContainers
    StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf StructuredAuthenticationConfiguration
    WorkloadAwarePreemption`,
};

/** These can still be named, but only with the value that they are locked to. */
const GATES_LOCKED_ON: ByVersion = {
  25: `CSIInlineVolume CSIMigration CSIMigrationAWS CSIMigrationAzureDisk CSIMigrationGCE DaemonSetUpdateSurge
    DisableAcceleratorUsageMetrics EphemeralContainers IdentifyPodOS LocalStorageCapacityIsolation
    NetworkPolicyEndPort PodSecurity StatefulSetMinReadySeconds`,
  26: `CPUManager CSIMigrationvSphere DelegateFSGroupToCSIDriver DevicePlugins DryRun
    EndpointSliceTerminatingCondition JobTrackingWithFinalizers KubeletCredentialProviders MixedProtocolLBService
    ServerSideApply ServiceIPStaticSubrange ServiceInternalTrafficPolicy WindowsHostProcessContainers`,
  27: `AdvancedAuditing CSIMigrationAzureFile CronJobTimeZone DownwardAPIHugePages GRPCContainerProbe
    JobMutableNodeSchedulingDirectives LegacyServiceAccountTokenNoAutoGeneration OpenAPIV3 SeccompDefault
    ServerSideFieldValidation TopologyManager`,
  28: `APISelfSubjectReview ExpandedDNSConfig IPTablesOwnershipCleanup KubeletPodResources
    KubeletPodResourcesGetAllocatable LegacyServiceAccountTokenTracking MinimizeIPTablesRestore
    NodeOutOfServiceVolumeDetach ProbeTerminationGracePeriod ProxyTerminatingEndpoints
    RetroactiveDefaultStorageClass`,
  29: `APIListChunking APIPriorityAndFairness CSINodeExpandSecret CustomResourceValidationExpressions JobReadyPods
    KMSv2 KMSv2KDF ReadWriteOncePod RemainingItemCount ServiceNodePortStaticSubrange`,
  30: `AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint CloudDualStackNodeIPs ConsistentHTTPGetHandlers
    HPAContainerMetrics LegacyServiceAccountTokenCleanUp MinDomainsInPodTopologySpread
    NewVolumeManagerReconstruction PodHostIPs PodSchedulingReadiness StableLoadBalancerNodeSet
    ValidatingAdmissionPolicy ZeroLimitedNominalConcurrencyShares`,
  31: `AppArmor AppArmorFields DevicePluginCDIDevices DisableCloudProviders DisableKubeletCloudCredentialProviders
    ElasticIndexedJob JobPodFailurePolicy KubeProxyDrainingTerminatingNodes LogarithmicScaleDown
    PDBUnhealthyPodEvictionPolicy PersistentVolumeLastPhaseTransitionTime PodDisruptionConditions
    StatefulSetStartOrdinal`,
  32: `CronJobsScheduledAnnotation CustomResourceFieldSelectors LoadBalancerIPMode MemoryManager PodIndexLabel
    RetryGenerateName ServiceAccountTokenJTI ServiceAccountTokenNodeBindingValidation
    ServiceAccountTokenPodNodeInfo SizeMemoryBackedVolumes StatefulSetAutoDeletePVC StrictCostEnforcementForVAP
    StrictCostEnforcementForWebhooks StructuredAuthorizationConfiguration`,
  33: `AnyVolumeDataSource BtreeWatchCache CPUManagerPolicyOptions CRDValidationRatcheting CSIMigrationPortworx
    HonorPVReclaimPolicy JobBackoffLimitPerIndex JobSuccessPolicy MatchLabelKeysInPodAffinity NFTablesProxyMode
    NodeInclusionPolicyInPodTopologySpread RecursiveReadOnlyMounts ServiceAccountTokenNodeBinding
    ServiceTrafficDistribution SidecarContainers TopologyAwareHints`,
  34: `APIServerTracing AnonymousAuthConfigurableEndpoints AuthorizeNodeWithSelectors AuthorizeWithSelectors
    ConsistentListFromCache JobPodReplacementPolicy KubeletCgroupDriverFromCRI KubeletTracing
    MultiCIDRServiceAllocator NodeSwap OrderedNamespaceDeletion PodLifecycleSleepAction
    PodLifecycleSleepActionAllowZero ProbeHostPodSecurityStandards RecoverVolumeExpansionFailure
    RelaxedDNSSearchValidation RelaxedEnvironmentVariableValidation ResilientWatchCacheInitialization
    SchedulerQueueingHints SeparateTaintEvictionController StreamingCollectionEncodingToJSON
    StreamingCollectionEncodingToProtobuf StructuredAuthenticationConfiguration WinDSR WinOverlay`,
  35: `AggregatedDiscoveryRemoveBetaType DisableAllocatorDualWrite DynamicResourceAllocation ExecProbeTimeout
    ImageMaximumGCAge InPlacePodVerticalScaling JobManagedBy PodObservedGenerationTracking
    PreferSameTrafficDistribution SupplementalGroupsPolicy SystemdWatchdog`,
  36: `CSIServiceAccountTokenSecrets DRAAdminAccess DeclarativeValidation DisableNodeKubeProxyVersion
    ExternalServiceAccountTokenSigner ImageVolume KubeletFineGrainedAuthz KubeletPSI
    KubeletPodResourcesDynamicResources KubeletPodResourcesGet MutableCSINodeAllocatableCount NodeLogQuery
    ProcMountType SELinuxChangePolicy SELinuxMountReadWriteOncePod TopologyManagerPolicyOptions
    UserNamespacesSupport VolumeAttributesClass`,
  37: `DRADeviceTaintRules DRADeviceTaints DRAExtendedResource DRAPrioritizedList DRAResourceClaimDeviceStatus
    DisableCPUQuotaWithExclusiveCPUs HPAConfigurableTolerance HostnameOverride
    InPlacePodVerticalScalingInitContainers NodeDeclaredFeatures PLEGOnDemandRelist
    PodReadyToStartContainersCondition RelaxedServiceNameValidation WatchCacheInitializationPostStartHook`,
};

const GATES_LOCKED_OFF: ByVersion = {
  28: `ExperimentalHostUserNamespaceDefaulting`,
  32: `AllowServiceLBStatusOnNonLB`,
  33: `WatchFromStorageWithoutResourceVersion`,
  35: `AllowOverwriteTerminationGracePeriodSeconds`,
  36: `GitRepoVolumeDriver SeparateCacheWatchRPC`,
  37: `DeclarativeValidationTakeover`,
};

const REMOVED_PLUGINS: ByVersion = {
  25: "PodSecurityPolicy",
  30: "SecurityContextDeny",
  31: "PersistentVolumeLabel",
  37: "JobValidation PodGroupWorkloadExists",
};

const REMOVED_LOG_FLAGS: ByVersion = {
  26: `add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size logtostderr one-output
    skip-headers skip-log-headers stderrthreshold`,
};

const REMOVED_FLAGS: Partial<Record<Component, ByVersion>> = {
  kubelet: {
    24: `cni-bin-dir cni-cache-dir cni-conf-dir docker-endpoint dynamic-config-dir image-pull-progress-deadline
      network-plugin network-plugin-mtu`,
    25: "experimental-kernel-memcg-notification",
    27: "master-service-namespace",
    31: "iptables-drop-bit iptables-masquerade-bit keep-terminated-pod-volumes",
    34: "cloud-config register-schedulable",
    35: "pod-infra-container-image",
    37: `application-metrics-count-limit boot-id-file container-hints containerd containerd-namespace enable-load-reader
      event-storage-age-limit event-storage-event-limit global-housekeeping-interval log-cadvisor-usage machine-id-file
      storage-driver-buffer-duration storage-driver-db storage-driver-host storage-driver-password storage-driver-secure
      storage-driver-table storage-driver-user`,
  },
  "kube-apiserver": {
    24: "insecure-bind-address insecure-port",
    25: "service-account-api-audiences",
    26: "identity-lease-duration-seconds identity-lease-renew-interval-seconds",
    27: "master-service-namespace",
    33: "cloud-config cloud-provider",
  },
  "kube-controller-manager": {
    24: "address port",
    25: "deleting-pods-burst deleting-pods-qps experimental-cluster-signing-duration register-retry-count",
    27: "enable-taint-manager pod-eviction-timeout",
    31: `horizontal-pod-autoscaler-downscale-delay horizontal-pod-autoscaler-upscale-delay
      volume-host-allow-local-loopback volume-host-cidr-denylist`,
  },
  "kube-scheduler": { 24: "address port", 28: "lock-object-name lock-object-namespace" },
  "kube-proxy": { 26: "udp-timeout", 31: "proxy-port-range" },
};

/** Whose objects the API server of that version can no longer read. `upgrade-k8s` refuses while there are any. */
const REMOVED_RESOURCES: ByVersion = {
  25: "policy/v1beta1/podsecuritypolicies",
  29: "networking.k8s.io/v1alpha1/clustercidrs",
  32: "resource.k8s.io/v1alpha3/podschedulingcontexts",
  37: "scheduling.k8s.io/v1alpha2/workloads scheduling.k8s.io/v1alpha2/podgroups",
};

export function resourcesRemovedIn(minor: number): { groupVersion: string; resource: string }[] {
  return (REMOVED_RESOURCES[minor]?.split(" ") ?? []).map((path) => {
    const [group, version, resource] = path.split("/");
    return { groupVersion: `${group}/${version}`, resource: resource! };
  });
}

function versionIn(table: ByVersion, name: string): number | undefined {
  const found = Object.entries(table).find(([, names]) => names.split(/\s+/).includes(name));
  return found && Number(found[0]);
}

// Each of these gives a minor version, such as 32 for Kubernetes 1.32, or undefined if no known release does so.

export const gateRemovedIn = (gate: string): number | undefined => versionIn(REMOVED_GATES, gate);

/** From which version on the gate cannot be given this value. */
export const gateLockedIn = (gate: string, value: boolean): number | undefined =>
  versionIn(value ? GATES_LOCKED_OFF : GATES_LOCKED_ON, gate);

export const pluginRemovedIn = (plugin: string): number | undefined => versionIn(REMOVED_PLUGINS, plugin);

export function flagRemovedIn(component: Component, flag: string): number | undefined {
  const own = REMOVED_FLAGS[component];
  // Kubernetes takes an underscore for a hyphen.
  const name = flag.replaceAll("_", "-");
  return own && (versionIn(own, name) ?? versionIn(REMOVED_LOG_FLAGS, name));
}
