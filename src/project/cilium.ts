import { minorOf } from "../runtime/support/versions";

/** Each Cilium with the oldest Kubernetes that it is tested with, the newest first. */
const RELEASES = [
  { version: "1.20.3", oldestKubernetes: 33 },
  { version: "1.19.5", oldestKubernetes: 32 },
  { version: "1.18.14", oldestKubernetes: 30 },
  { version: "1.17.9", oldestKubernetes: 29 },
];

/** The newest Kubernetes that a released Cilium is tested with. */
export const NEWEST_KUBERNETES_OF_CILIUM = "v1.36.3";

export function ciliumFor(kubernetesVersion: string): { version: string; isTested: boolean } {
  const minor = minorOf(kubernetesVersion);
  const suited = RELEASES.find(({ oldestKubernetes }) => oldestKubernetes <= minor);
  const isTested = suited !== undefined && minor <= minorOf(NEWEST_KUBERNETES_OF_CILIUM);
  return { version: (suited ?? RELEASES.at(-1)!).version, isTested };
}
