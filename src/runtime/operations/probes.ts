import { NotYet, parseDuration } from "../support/wait";
import { asBase64 } from "../talos/cluster-keys";
import { MachineConfig } from "../talos/machine-config";
import { issueKubernetesAdmin, kubeconfigText } from "../talos/pki/credentials";
import { checkProbe, describeProbe, needsKubernetes, PROBE_CREDENTIALS_MS } from "../tools/kubernetes/probes";
import type { Probe, ProbeAccess } from "../tools/kubernetes/probes";
import { firstAnswer } from "./cluster";
import type { Cluster } from "./cluster";

/** Those that can be asked. */
export function probesOf({ options: { probes = [], withoutKubernetes } }: Cluster): readonly Probe[] {
  return withoutKubernetes ? probes.filter((probe) => !needsKubernetes(probe)) : probes;
}

export function probeAccess(cluster: Cluster, node?: string): ProbeAccess {
  const mask = (text: string) => cluster.controlPlanes[0]?.talosctl.masker.mask(text) ?? text;
  return { api: () => cluster.kubernetes(), kubeconfig: () => briefKubeconfig(cluster), mask, node };
}

/** The one that Talos hands out lasts a year. */
async function briefKubeconfig(cluster: Cluster): Promise<string> {
  const config = new MachineConfig((await firstAnswer(cluster.controlPlanes, (node) => node.configs())).running);
  const [crt, key, endpoint] = (["kubernetesCa", "kubernetesCaKey", "endpoint"] as const).map((one) =>
    config.textOf(one),
  );
  if (!crt || !key || !endpoint) throw new NotYet("the control plane's config has no Kubernetes CA");
  const credentials = issueKubernetesAdmin({ crt: asBase64(crt), key: asBase64(key) }, PROBE_CREDENTIALS_MS);
  cluster.controlPlanes[0]!.talosctl.masker.add(credentials.key);
  return kubeconfigText("cluster", endpoint, credentials);
}

export async function waitForProbes(cluster: Cluster, node?: string, probes = probesOf(cluster)): Promise<void> {
  const access = probeAccess(cluster, node);
  for (const probe of probes)
    await cluster.wait(describeProbe(probe), parseDuration(probe.timeout ?? "") ?? "health", () =>
      checkProbe(access, probe),
    );
}
