import { expect, it } from "vitest";
import YAML from "yaml";
import { earlierKubeconfig } from "../../../src/runtime/formats/compat/earlier-kubeconfig";
import { DAY_MS, issueCertificate } from "../../../src/runtime/talos/pki/certificate";
import { kubeconfigText } from "../../../src/runtime/talos/pki/credentials";
import { sharedSecrets } from "../../simulator";
import { useTalosctl } from "../../toolchain";

useTalosctl();

it("keeps a stored kubeconfig only while it is the same one with half its life left", async () => {
  const { certs } = YAML.parse(await sharedSecrets());
  const issue = ({ days = 365, server = "https://127.0.0.1:6443", commonName = "admin", ca = certs.k8s } = {}) => {
    const client = issueCertificate(ca, { commonName, notAfter: new Date(Date.now() + days * DAY_MS) });
    return kubeconfigText("lab", server, { ca: ca.crt, ...client });
  };
  const [fresh, stored] = [issue(), issue({ days: 200 })];
  const unfit = [
    issue({ days: 180 }),
    issue({ server: "https://127.0.0.2:6443" }),
    issue({ commonName: "oncall" }),
    issue({ ca: certs.etcd }),
    `cluster: { ca: { crt: ${certs.k8s.crt} } }`,
  ];
  expect(earlierKubeconfig(fresh, unfit)).toBe(fresh);
  expect(earlierKubeconfig(fresh, [...unfit, { outputs: { kubeconfig: stored } }])).toBe(stored);
});
