import { readFileSync, writeFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { resetNode } from "../../../src/runtime/operations/reset";
import { describeSoFar, outcomeLines } from "../../../src/runtime/operations/rollout-report";
import { progressLine } from "../../../src/runtime/support/progress-line";
import { workDirectory } from "../../../src/runtime/support/project";
import { RunReport } from "../../../src/runtime/support/run-report";
import { StepLog } from "../../../src/runtime/support/step-log";
import { attemptOf } from "../../../src/runtime/tools/talosctl/attempts";
import { useTalosctl } from "../../toolchain";
import { sendConfig } from "../changes";
import { scratch } from "../scratch";
import { runningCluster } from "./running-cluster";

describe("a run's outcomes", () => {
  const talosctl = useTalosctl();

  it("come from what talosctl was asked, and count as done only when the step has checked", async () => {
    const { sim, cluster, client, configs, patched } = await runningCluster(
      { workers: 4, talosVersion: talosctl.version },
      { talosctl },
    );
    const { log } = cluster();
    const apply = (name: string, config: string, timeouts = {}) => sendConfig(cluster(timeouts), client(name), config);
    const needsReboot = { machine: { env: { A: "b" } } };

    await apply("cp-1", configs["cp-1"]);
    await apply("w-1", await patched("w-1", { machine: { sysctls: { "vm.swappiness": "1" } } }));
    await apply("w-2", await patched("w-2", needsReboot));
    await log.step("remove", "w-3", () => resetNode(cluster(), client("w-3"), { graceful: false, reboot: true }));
    sim.node("w-4").faults.neverComesBack = true;
    await expect(apply("w-4", await patched("w-4", needsReboot), { node: 1500 })).rejects.toThrow("Gave up");

    expect(outcomeLines(log.entries)).toEqual([
      "  w-1: config applied",
      "  w-2: config applied, rebooted",
      "  w-3: wiped",
      "  w-4: was sent a config for its next boot, was sent a reboot, failed at apply",
    ]);
  });
});

describe("the outcomes of talosctl's calls", () => {
  it.each([
    ["a refusal", ["reset"], 1, "rpc error: code = PermissionDenied", undefined],
    ["a call that never arrived", ["reboot"], 1, "code = Unavailable desc = Error while dialing", undefined],
    ["an answer that was cut off", ["reboot"], 1, "code = Unavailable desc = EOF", "rebooted"],
    ["a dry run", ["upgrade-k8s", "--to=1.35.0", "--dry-run"], 0, "", undefined],
    ["an upgrade", ["upgrade", "--image=r.test/installer:v1.14.1"], 0, "", "switched to v1.14.1 and rebooted"],
  ])("tell %s for what it is", (_, args, code, stderr, outcome) => {
    expect(attemptOf("w-1", args, { code, stderr })?.outcome).toBe(outcome);
  });
});

describe("a Command's log", () => {
  function commandLog() {
    const project = scratch({});
    const printed: string[] = [];
    const mask = (text: string) => text.replaceAll("hunter2", "[secret]");
    const log = new StepLog({ stack: "dev", project, mask, inCommand: true, print: (line) => printed.push(line) });
    const directory = workDirectory("dev", project);
    return { log, printed, directory, report: new RunReport(directory) };
  }

  it("tells the running program, masked, and groups nodes with the same outcome", () => {
    const { log, report } = commandLog();
    log.did("w-0", "before any program");
    report.open();
    for (const name of ["w-10", "w-2"]) log.did(name, "rebooted");
    log.warn("hunter2 is weak");

    expect(report.read().at(-1)).toEqual({ kind: "warning", subject: "", text: "[secret] is weak" });
    expect(describeSoFar(report.read())).toBe("\nWhat this update has done:\n  w-2, w-10: rebooted");
  });

  it("does not take the report of a killed program for this run's", () => {
    const { log, report, directory } = commandLog();
    writeFileSync(`${directory}/report.jsonl`, `${JSON.stringify({ version: 1, pid: 2 ** 22 + 1 })}\n`);
    log.did("w-1", "wiped");
    expect(report.read()).toEqual([]);
  });

  it("prints progress that fits 120 columns, and keeps the whole text", () => {
    const { log, printed } = commandLog();
    const message =
      "waiting for cp-1 (10.0.0.11) to finish booting: rpc error: code = Unavailable desc = connection error: " +
      'desc = "transport: Error while dialing: dial tcp 10.0.0.11:50000: connect: connection refused"';
    log.progress(message);

    expect(printed).toEqual([
      'waiting for cp-1 (10.0.0.11) to finish booting: "dial tcp 10.0.0.11:50000: connect: connection refused"',
    ]);
    expect(readFileSync(`${log.directory}/progress.log`, "utf8")).toContain(message);
  });

  it("keeps a long line's node and its cause", () => {
    const line = progressLine(`cp-1 (fd00::11): kubelet\nfails: ${"frame ".repeat(50)}: no space left on device`);
    expect(line).toMatch(/^cp-1: kubelet fails: .*….*no space left on device$/);
    expect(line).toHaveLength(120);
    const openSsl =
      "80B8A1:error:0A000438:SSL routines:ssl3_read_bytes:tlsv1 alert internal error:../deps/openssl/ssl/record/rec_layer_s3.c:1605:SSL alert number 80\n";
    expect(progressLine(`cp-1: the TLS handshake failed (${openSsl})`)).toBe(
      "cp-1: the TLS handshake failed (tlsv1 alert internal error)",
    );
  });
});
