import { execFileSync, spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { startImageFactory } from "../../support/image-factory";
import type { Debian } from "../build/debian";
import { addressOf, FACTORY_PORT, HOST, MACHINE_NUMBERS, macOf } from "./site";

const SECONDS_FROM_1900_TO_1970 = 2_208_988_800;

/** Talos starts neither etcd nor the kubelet before it has the time. */
function serveTime(): void {
  const socket = createSocket("udp4").on("message", (request, { address, port }) => {
    const reply = Buffer.alloc(48);
    reply.set([0x24, 1, 6, 0xec]); // A version 4 server of stratum 1, with its poll interval and precision.
    request.copy(reply, 24, 40, 48);
    const now = (BigInt(Date.now() + SECONDS_FROM_1900_TO_1970 * 1000) << 32n) / 1000n;
    for (const offset of [16, 32, 40]) reply.writeBigUInt64BE(now, offset);
    socket.send(reply, port, address);
  });
  socket.bind(123, HOST);
}

/** Gives the function that swaps the addresses of two machines, which each learns at its next boot. */
function serveAddresses(debian: Debian) {
  const leases = new Map(MACHINE_NUMBERS.map((machine) => [machine, addressOf(machine)]));
  const start = () => {
    const args = [
      ...["--no-daemon", "--conf-file=/dev/null", "--interface=br0", "--bind-interfaces", "--no-resolv", "--no-hosts"],
      ...["--leasefile-ro", "--no-ping", "--dhcp-authoritative", "--dhcp-range=10.5.0.0,static,12h", "--address=/#/"],
      `--dhcp-option=option:ntp-server,${HOST}`,
      ...[...leases].map(([machine, address]) => `--dhcp-host=${macOf(machine)},${address}`),
    ];
    return spawn(...debian.command("sbin/dnsmasq", args), { stdio: ["ignore", "inherit", "inherit"] });
  };
  let server = start();
  return async (first: number, second: number) => {
    const ofFirst = leases.get(first)!;
    leases.set(first, leases.get(second)!).set(second, ofFirst);
    // It keeps its leases in memory only, so a new one has forgotten them.
    if (server.kill("SIGKILL")) await once(server, "exit");
    server = start();
  };
}

async function serveImageFactory(): Promise<void> {
  const { hostname, port } = new URL((await startImageFactory()).url);
  createServer((client) => pipeline(client, connect(Number(port), hostname), client, () => {})).listen(
    FACTORY_PORT,
    HOST,
  );
}

/** One bridge with a port for each machine, and no link to anything else. */
export async function startNetwork(debian: Debian) {
  const commands = [
    "link set lo up",
    "link add br0 address 52:54:00:00:00:01 type bridge",
    `address add ${HOST}/24 dev br0`,
    "link set br0 up",
    ...MACHINE_NUMBERS.flatMap((number) => [`tuntap add tap${number} mode tap`, `link set tap${number} master br0 up`]),
  ];
  execFileSync("ip", ["-batch", "-"], { input: `${commands.join("\n")}\n` });
  const swapLeases = serveAddresses(debian);
  serveTime();
  await serveImageFactory();
  return { swapLeases };
}
