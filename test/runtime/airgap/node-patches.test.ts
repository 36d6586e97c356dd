import { expect, it } from "vitest";
import YAML from "yaml";
import { checkSpecText } from "../../../src/runtime/spec/load";
import { configSettingsOf, patchTextsOf, planNodes } from "../../../src/runtime/spec/node-plan";
import { MachineConfig } from "../../../src/runtime/talos/machine-config";
import { fromBase64, issueCertificate } from "../../../src/runtime/talos/pki/certificate";
import { generateConfig, validateConfig } from "../../../src/runtime/tools/talosctl/configs";
import { Talosctl } from "../../../src/runtime/tools/talosctl/talosctl";
import { sharedSecrets } from "../../simulator";
import { describeEachTalosctl } from "../../toolchain";
import { offlineSpec } from "../site-support";

const registry = "https://mirror.invalid:5000";
const registryCa = fromBase64(issueCertificate(undefined, { commonName: "site", notAfter: new Date() }).crt);
const nodes = {
  "cp-1": { role: "controlplane", address: "127.0.0.2" },
  "w-1": { role: "worker", address: "127.0.0.3" },
};
const releases = [{ chart: "bundle:cilium" }];

describeEachTalosctl("nodes behind an air gap, with Cilium", ({ minor }) => {
  it.each([7, 9, 12, 13, 14].filter((contract) => contract <= minor))(
    "get valid configs of contract 1.%i",
    async (contract) => {
      const timeServers = contract % 2 ? ["ntp.invalid"] : [];
      const airgap = { bundle: "site.tar", registry, registryCa, timeServers };
      const text = offlineSpec({
        talosVersion: "v1.14.1",
        contract: `v1.${contract}`,
        cni: "cilium",
        airgap,
        nodes,
        releases,
      });
      const spec = checkSpecText(text, "cluster.yaml");
      const [talosctl, bundle] = [await Talosctl.open(), YAML.parse(await sharedSecrets())];
      for (const node of planNodes(spec)) {
        const config = await generateConfig(talosctl, bundle, node.role, configSettingsOf(spec), patchTextsOf(node));
        await validateConfig(talosctl, config);
        const { tree } = new MachineConfig(config);
        expect(tree).toHaveProperty(
          "machine.time",
          timeServers.length > 0 ? { servers: timeServers } : { disabled: true },
        );
        if (contract < 12)
          expect(tree).toHaveProperty(["machine", "registries", "mirrors", "*", "endpoints"], [registry]);
        else expect(tree["RegistryMirrorConfig/*"]).toMatchObject({ endpoints: [{ url: registry }] });
        expect(config.includes("skipFallback: true")).toBe(contract >= 9);
        if (contract < 14) expect(tree).toHaveProperty("cluster.discovery.enabled", false);
        expect(config).not.toMatch(/discovery\.talos\.dev|flannel/i);
        if (node.role === "worker") continue;
        if (contract < 14) expect(tree).toHaveProperty("cluster.proxy.disabled", true);
        else expect(tree).toHaveProperty("KubeProxyConfig.enabled", false);
      }
    },
  );
});
