// Flux's and Argo CD's resources on a real API server. Neither controller runs.
import { type Simulator, waitUntil } from "../../simulator";

export const FLUX = { group: "helm.toolkit.fluxcd.io", version: "v2", kind: "HelmRelease" };
export const ARGO = { group: "argoproj.io", version: "v1alpha1", kind: "Application" };

/** Defines the kind. Gives the functions that create and delete its objects in the namespace default. */
export async function defineKind(simulator: Simulator, { group, version, kind }: typeof FLUX) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  await simulator.kubernetesRequest("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
    metadata: { name: `${plural}.${group}` },
    spec: {
      ...{ group, scope: "Namespaced", names: { kind, plural } },
      versions: [{ name: version, served: true, storage: true, schema }],
    },
  });
  const path = `/apis/${group}/${version}/namespaces/default/${plural}`;
  const lists = async (at: string, word: string) =>
    JSON.stringify(await simulator.kubernetesRequest("GET", at).catch(() => "")).includes(`"${word}"`);
  await waitUntil(
    `${plural} are served`,
    async () => (await lists("/apis", group)) && (await lists(`/apis/${group}/${version}`, plural)),
  );
  return {
    create: (name: string, spec: object) =>
      simulator.kubernetesRequest("POST", path, { apiVersion: `${group}/${version}`, kind, metadata: { name }, spec }),
    remove: (name: string) => simulator.kubernetesRequest("DELETE", `${path}/${name}`),
  };
}
