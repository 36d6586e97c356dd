import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, openSync, readSync, truncateSync, writeFileSync } from "node:fs";
import path from "node:path";
import type { Debian } from "../build/debian";
import { KERNEL_ARGUMENTS } from "../build/system";
import { macOf, type Site } from "./site";

const GIB = 2 ** 30;
const KVM = ["-accel", "kvm", "-cpu", "host", "-smp", "2"];
/** Wider vector instructions and a second core both make emulation slower. SHA instructions make it faster. */
const EMULATION = ["-accel", "tcg,tb-size=1024", "-cpu", "Westmere,+sha-ni", "-smp", "1"];

/** The emulator's lookups are scattered over its heap, and huge pages make them cheaper. */
const env = { GLIBC_TUNABLES: "glibc.malloc.hugetlb=1" };

function qemu(debian: Debian, args: string[]): [string, string[]] {
  const firmware = ["qemu", "seabios"].flatMap((name) => ["-L", debian.usr("host", "share", name)]);
  const always = ["-machine", "q35", "-nodefaults", "-display", "none", "-no-reboot"];
  return debian.command("bin/qemu-system-x86_64", [...firmware, ...always, ...args]);
}

/** On some virtual hosts /dev/kvm opens and a guest then dies, so only a boot into a program shows that it works. */
export async function chooseProcessor(debian: Debian, site: Site): Promise<string[]> {
  const boot = ["-kernel", debian.kernel, "-initrd", site.systems[0]!.initramfs, "-m", "512", "-serial", "stdio"];
  const append = ["-append", "console=ttyS0 quiet panic=-1 rdinit=/bin/busybox -- uname -s"];
  const probe = spawn(...qemu(debian, [...KVM, ...boot, ...append]), { timeout: 15_000, killSignal: "SIGKILL" });
  let printed = "";
  probe.stdout.on("data", (data) => (printed += data));
  probe.stderr.on("data", (data) => String(data).includes("KVM internal error") && probe.kill("SIGKILL"));
  await once(probe, "close");
  return /^Linux\r?$/m.test(printed) ? KVM : EMULATION;
}

export class Machine {
  private process?: ChildProcess;

  constructor(
    private readonly number: number,
    private readonly host: { site: Site; debian: Debian; processor: string[]; onDown(machine: number): unknown },
  ) {}

  private disk(name: "system" | "data"): string {
    return path.join(this.host.site.directory, `disk-${this.number}-${name}.raw`);
  }

  private hasBootLoader(disk: "system" | "data"): boolean {
    const [file, code] = [openSync(this.disk(disk), "r"), Buffer.alloc(440)];
    readSync(file, code);
    closeSync(file);
    return code.some(Boolean);
  }

  private get arguments(): string[] {
    const { site, debian, processor } = this.host;
    const drive = (id: string, file: string, mode = "cache=unsafe,discard=unmap") => [
      "-drive",
      `id=${id},file=${file},format=raw,if=none,${mode}`,
    ];
    const networkBoot = ["-kernel", debian.kernel, "-initrd", site.systems[0]!.initramfs, "-append", KERNEL_ARGUMENTS];
    const bootDisk = (["system", "data"] as const).find((disk) => this.hasBootLoader(disk));
    const bootIndex = (disk: string) => (disk === (bootDisk ?? "system") ? ",bootindex=1" : "");
    return [
      ...[...processor, "-m", site.controlPlane === "inside" ? "4096" : "2560"],
      ...["-uuid", `00000000-0000-4000-8000-0000000000${this.number}`],
      ...[...drive("system", this.disk("system")), "-device", "virtio-scsi-pci"],
      ...["-device", `scsi-hd,drive=system,serial=system-${this.number}${bootIndex("system")}`],
      ...drive("data", this.disk("data")),
      ...["-device", `virtio-blk-pci,drive=data,serial=data-${this.number}${bootIndex("data")}`],
      ...site.systems.flatMap(({ version, root }) => [
        ...drive(version, root, "readonly=on"),
        ...["-device", `virtio-blk-pci,drive=${version},serial=${version}`],
      ]),
      ...["-netdev", `tap,id=net,ifname=tap${this.number},script=no,downscript=no`],
      ...["-device", `virtio-net-pci,netdev=net,mac=${macOf(this.number)},romfile=`, "-device", "virtio-rng-pci"],
      ...["-chardev", `file,id=console,append=on,path=${site.directory}/logs/console-${this.number}.log`],
      ...["-serial", "chardev:console", "-action", "shutdown=pause,reboot=shutdown", "-qmp", "stdio"],
      ...(bootDisk ? [] : networkBoot),
    ];
  }

  get isOn(): boolean {
    return this.process !== undefined;
  }

  /** Each reset starts QEMU anew, since only then can it change from the network boot to the disk. */
  powerOn(): void {
    if (this.process) return;
    if (!existsSync(this.disk("system"))) this.replaceDisks();
    const child = spawn(...qemu(this.host.debian, this.arguments), { stdio: ["pipe", "pipe", "inherit"], env });
    this.process = child;
    child.on("exit", () => this.process === child && (this.process = undefined));
    child.stdin.on("error", () => {}).write('{"execute":"qmp_capabilities"}\n');
    child.stdout.on("data", async (events) => {
      if (!String(events).includes('"SHUTDOWN"') || this.process !== child) return;
      await this.powerOff();
      if (String(events).includes("guest-reset")) this.powerOn();
    });
  }

  async powerOff(): Promise<void> {
    const child = this.process;
    if (child?.kill("SIGKILL")) await once(child, "exit");
    await this.host.onDown(this.number);
  }

  replaceDisks(): void {
    if (this.process) throw new Error(`Machine ${this.number} must be off for new disks.`);
    for (const [name, size] of Object.entries({ system: 16 * GIB, data: 8 * GIB })) {
      writeFileSync(this.disk(name as "system" | "data"), "");
      truncateSync(this.disk(name as "system" | "data"), size);
    }
  }
}
