import { createHmac } from "node:crypto";
import type { SpecAirgap } from "../../spec/airgap/schema";
import type { ReleasePlan } from "../../spec/releases/release-plan";
import type { Spec } from "../../spec/schema";
import { stableJson } from "../../support/json";
import type { Masker } from "../../talos/mask";
import { DAY_MS } from "../../talos/pki/certificate";
import type { KeyPair } from "../../talos/pki/certificate";
import { issueKubernetesAdmin, kubeconfigText } from "../../talos/pki/credentials";
import { KubernetesApi } from "../../tools/kubernetes/api";
import { PROBE_CREDENTIALS_MS } from "../../tools/kubernetes/probes";
import type { Probe, ProbeAccess } from "../../tools/kubernetes/probes";
import type { Request } from "../request";

/** What every request that reaches the Kubernetes API holds. Each run issues itself a certificate. */
export interface KubernetesRequest extends Request {
  readonly clusterId: string;
  readonly endpoint: string;
  readonly kubernetesCa: KeyPair;
}

export interface ReleaseRequest extends KubernetesRequest {
  readonly operation: "release";
  readonly release: ReleasePlan;
  readonly probes: readonly Probe[];
  /** The air-gap bundle's path from the project's folder. */
  readonly bundle?: string;
}

export interface ProbesRequest extends KubernetesRequest {
  readonly operation: "probes";
  readonly probes: readonly Probe[];
  readonly timeout: string;
}

/** A release Command's plain stdout. A stored format. */
export interface ReleaseRecord {
  readonly version: 1;
  readonly kind: "release";
  readonly release: string;
  readonly revision: number;
  /** Of the chart and the plain values; see `keyedDigest`. */
  readonly digest: string;
  /** The SHA-256 of each encrypted values file that opened. */
  readonly opened: readonly string[];
  /** The last up deployed nothing. The revision is then 0, and the digest is that of the request's release. */
  readonly leftAlone?: true;
}

export function kubernetesAccess({ endpoint, kubernetesCa }: KubernetesRequest, lifetimeMs = DAY_MS) {
  const credentials = issueKubernetesAdmin(kubernetesCa, lifetimeMs);
  return {
    api: new KubernetesApi(endpoint, credentials),
    kubeconfig: kubeconfigText("cluster", endpoint, credentials),
  };
}

export function probeAccessOf(request: KubernetesRequest, masker: Masker): ProbeAccess {
  const { api } = kubernetesAccess(request);
  const kubeconfig = () => {
    const { kubeconfig: text } = kubernetesAccess(request, PROBE_CREDENTIALS_MS);
    masker.addYaml(text);
    return Promise.resolve(text);
  };
  return { api: () => Promise.resolve(api), kubeconfig, mask: masker.mask };
}

/** Keyed, since it is plain in state and a password in the values could be guessed from a bare hash. */
export function keyedDigest({ kubernetesCa }: Pick<KubernetesRequest, "kubernetesCa">, value: unknown): string {
  return createHmac("sha256", kubernetesCa.key).update(stableJson(value)).digest("hex");
}

/** What a bundle must hold for a spec, apart from what its charts name. Part of a stored request. */
export interface AirgapPlan
  extends
    Pick<SpecAirgap, "bundle" | "registry" | "registryCa" | "checkRegistry" | "platforms">,
    Pick<Spec, "talosVersion" | "kubernetesVersion" | "cni"> {
  /** The manifest's, when the program read it. */
  readonly digest: string;
  readonly images: readonly string[];
}

export interface PreflightRequest extends KubernetesRequest {
  readonly operation: "preflight";
  readonly releases: readonly ReleasePlan[];
  readonly airgap?: AirgapPlan;
  /** Behind an air gap, so that the registry is asked again before a new machine needs it. */
  readonly machines?: readonly string[];
}

/** The Command's plain stdout. A stored format. */
export interface PreflightRecord {
  readonly version: 1;
  readonly kind: "preflight";
  /** A keyed digest of each release, so that one repository's outage does not hold up a change to another release. */
  readonly checked: readonly string[];
}
