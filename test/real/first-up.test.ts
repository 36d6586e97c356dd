import { getServers } from "node:dns";
import { expect } from "vitest";
import { succeeds } from "../support/run";
import { toolPath } from "../toolchain/tools";
import { kubernetesVersions } from "./build/kubernetes";
import { talosVersions } from "./build/programs";
import { VIP } from "./host/site";
import { scenario } from "./scenario";

const { bench, operator, project, step } = await scenario("first-up", { controlPlane: "inside" });
const [controlPlane, worker] = [bench.machine(11), bench.machine(21)];

/**
 * How many connections a command tries to make, counted in a network where each fails for want of a route. The name
 * servers are made local, since the engine asks them about its own gRPC ports on localhost.
 */
async function connectionAttempts(...command: string[]): Promise<number> {
  const routes = getServers().map((server) => `ip route replace local ${server} dev lo;`);
  const script = `ip link set lo up; ${routes.join(" ")} "$@" >&2; status=$?; grep ^Ip: /proc/net/snmp; exit $status`;
  const { stdout } = await succeeds(project.run("unshare", ["--net", "sh", "-c", script, "sh", ...command]));
  const [names, values] = stdout.split("\n").map((line) => line.split(" "));
  return Number(values[names.indexOf("OutNoRoutes")]);
}

step("writes a project from the packed package", async () => {
  await operator.generate([
    ...[`--control-plane=cp-1=${controlPlane.address}`, `--worker=w-1=${worker.address}`, `--vip=${VIP}`],
    ...[`--talos-version=${talosVersions.newer}`, `--kubernetes-version=${kubernetesVersions.newer}`],
  ]);
  await succeeds(project.talosStack(["validate"]));
});

step("takes two machines from maintenance mode to Ready Nodes behind a VIP, in one up", async () => {
  await operator.boot(controlPlane, worker);
  await operator.up();
  await operator.useCredentials();

  expect(await operator.kubectl("config", "view", "-o", "jsonpath={..server}")).toBe(`https://${VIP}:6443`);
  const running = { osImage: `Talos (${talosVersions.newer})`, kubeletVersion: kubernetesVersions.newer };
  expect(await operator.readyNodes("cp-1", "w-1")).toMatchObject({ "cp-1": running, "w-1": running });
  for (const machine of [controlPlane, worker]) {
    expect(await operator.talosctl(machine, "get", "systemdisk")).toContain("sda");
  }
});

step("finds no drift", async () => {
  await succeeds(project.talosStack(["diff"]));
  expect((await succeeds(project.talosStack(["status"]))).stdout).toMatch(/cp-1[^]*w-1/);
});

step("contacts nothing in a second up", async () => {
  const dial = `"$0" version --insecure --nodes ${worker.address} || true`;
  expect(await connectionAttempts("sh", "-c", dial, toolPath("talosctl-newer"))).toBeGreaterThan(0);
  expect(await connectionAttempts(toolPath("pulumi"), "up", "--yes", "--expect-no-changes")).toBe(0);
});

step("boots a worker from its disk after a power cut", async () => {
  const before = await operator.bootId(worker);
  await worker.powerOff();
  await worker.powerOn();
  await expect
    .poll(async () => (await operator.nodes())["w-1"].bootID, { timeout: 600_000, interval: 5000 })
    .not.toBe(before);
  await operator.readyNodes("cp-1", "w-1");
  expect(await operator.talosctl(worker, "read", "/proc/cmdline")).toContain("BOOT_IMAGE=/A/vmlinuz");
});
