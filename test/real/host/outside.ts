// Runs a machine's control plane components on the host, as guest/outside.sh asks: the release that its image names,
// with the arguments, certificates and configs that Talos rendered, against the machine's own etcd.
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, openSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import path from "node:path";
import { createInterface } from "node:readline";
import { controlPlaneComponents } from "../build/kubernetes";
import { addressOf, HOST, machineAt, type Site } from "./site";

const LAUNCH_PORT = 5001;
const POD_PORTS = [6443, 10257, 10259];
const KUBEPRISM_PORT = 7445;

/** Each renewal of a lease is a write to emulated etcd. */
const SLOWER_LEASES = ["lease-duration=30s", "renew-deadline=25s", "retry-period=6s"].map((s) => `--leader-elect-${s}`);

/** Each of these would read every kind of resource from emulated etcd, at the start or every minute. */
const LESS_ETCD = [
  ...["--watch-cache=false", "--enable-priority-and-fairness=false", "--etcd-count-metric-poll-period=0"],
  ...["--etcd-db-metric-poll-interval=0", "--etcd-healthcheck-timeout=15s", "--etcd-readycheck-timeout=15s"],
];

/** Otherwise they exit until the API answers, and each restart of a pod keeps the machine busy. */
const START_WITHOUT_API = "--authentication-skip-lookup";

const hostPort = (machine: number, component: string) =>
  20_000 + machine * 10 + controlPlaneComponents.indexOf(component);

/** The environment of guest/outside.sh. */
export const outsideSettings = (machine: number, component: string, version: string) => ({
  COMPONENT: component,
  VERSION: version,
  POD_PORT: POD_PORTS[controlPlaneComponents.indexOf(component)]!,
  HOST,
  HOST_PORT: hostPort(machine, component),
  LAUNCH_PORT,
});

export function startOutsideControlPlanes({ directory, leases }: Site, programs: Record<string, string>) {
  const leaseFlags = leases === "slower" ? SLOWER_LEASES : [];
  const running = new Map<number, ChildProcess>();

  async function stop(machine: number, component: string): Promise<void> {
    const child = running.get(hostPort(machine, component));
    if (child?.kill("SIGKILL")) await once(child, "exit");
  }

  async function launch(socket: Socket, [title, encodedArgs, archive]: string[]): Promise<void> {
    const machine = machineAt(socket.remoteAddress);
    const [component, version] = title!.split(" ") as [string, string];
    const files = mkdtempSync(path.join(directory, `${component}-${machine}-`));
    const fromHost = (text: string) =>
      text
        .replaceAll("/system/", `${files}/system/`)
        .replace(/(localhost|127\.0\.0\.1):2379/g, `${addressOf(machine)}:2379`)
        .replace(
          new RegExp(`(localhost|127\\.0\\.0\\.1):(${POD_PORTS[0]}|${KUBEPRISM_PORT})`, "g"),
          `localhost:${hostPort(machine, "kube-apiserver")}`,
        );
    execFileSync("tar", ["-xC", files, "--no-same-owner", "--no-same-permissions"], {
      input: Buffer.from(archive!, "base64"),
    });
    for (const name of readdirSync(files, { recursive: true, encoding: "utf8" })) {
      const file = path.join(files, name);
      if (statSync(file).isFile()) writeFileSync(file, fromHost(readFileSync(file, "utf8")));
    }
    const args = [
      ...fromHost(Buffer.from(encodedArgs!, "base64").toString())
        .split("\0")
        .filter((arg) => arg && !arg.startsWith("--audit-")),
      ...["--bind-address=0.0.0.0", `--secure-port=${hostPort(machine, component)}`],
      ...(component === "kube-apiserver" ? LESS_ETCD : [...leaseFlags, START_WITHOUT_API]),
      // It would create its default folder on the host.
      ...(component === "kube-controller-manager" ? [`--flex-volume-plugin-dir=${files}/plugins`] : []),
    ];
    await stop(machine, component);
    if (socket.destroyed) return;
    const log = openSync(path.join(directory, "logs", `${component}-${machine}.log`), "a");
    const child = spawn(path.join(programs[version]!, component), args, { stdio: ["ignore", log, log] });
    running.set(hostPort(machine, component), child);
    child.on("exit", () => socket.destroy());
    socket.on("close", () => child.kill("SIGKILL"));
  }

  createServer({ keepAlive: true, keepAliveInitialDelay: 5000 }, (socket) => {
    const lines: string[] = [];
    createInterface(socket)
      .on("error", () => socket.destroy())
      .on("line", (line) => {
        if (lines.push(line) < 3) return;
        launch(socket, lines).catch((error) => {
          console.error(error);
          socket.destroy();
        });
      });
  }).listen(LAUNCH_PORT, HOST);

  /** A machine that loses power closes no connection. */
  return { stopAll: (machine: number) => Promise.all(controlPlaneComponents.map((name) => stop(machine, name))) };
}
