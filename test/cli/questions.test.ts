import path from "node:path";
import { describe, expect, it, vi } from "vitest";
import { askQuestions } from "../../src/cli/questions";
import { parseDisks } from "../../src/cli/node-flags";
import { newSpecText } from "../../src/project/new-spec";
import { checkSpecText } from "../../src/runtime/spec/load";
import { scratchFolder } from "../project/projects";
import { simulate } from "../simulator";
import { useTalosctl } from "../toolchain";

const typed = vi.hoisted(() => ({
  answers: [] as (string | symbol)[],
  refusals: [] as string[],
  offers: [] as string[],
}));

vi.mock("@clack/prompts", () => {
  const answer = async ({ validate }: { validate?: (text: string) => string | undefined }) => {
    for (;;) {
      const next = typed.answers.shift()!;
      const refusal = typeof next === "string" && validate?.(next);
      if (!refusal) return next;
      typed.refusals.push(refusal);
    }
  };
  const select = ({ message, options }) => {
    typed.offers.push(`${message}: ${options.map(({ value }) => value).join(" ")}`);
    return answer({});
  };
  return { text: answer, select, log: { message: () => {} } };
});

const flags = { install: true, git: true };

it("asks again after a bad answer, and names bare addresses", async () => {
  const directory = path.join(scratchFolder(), "lab");
  const controlPlanes = ["192.0.2.1 192.0.2.", "192.0.2.1, big=192.0.2.2"];
  typed.answers = [
    __dirname,
    directory,
    "metal",
    "a b",
    "",
    ...controlPlanes,
    "",
    "",
    "/dev/vda",
    "192.0.2.9",
    "",
    "none",
    "github",
    ...["test, Test", "test prod"],
    ...["s3://state", "s3://state?region=a"],
    "self-hosted lan",
  ];
  expect(await askQuestions(undefined, flags, "talos-cluster")).toEqual({
    directory,
    flags: {
      ...flags,
      ...{ platform: "metal", name: "lab", controlPlane: ["cp-1=192.0.2.1", "big=192.0.2.2"], worker: [] },
      ...{ installDisk: ["/dev/vda"], vip: "192.0.2.9", vipLink: "eth0", cni: "none", ci: "github" },
      ...{ stack: ["test", "prod"], backend: "s3://state?region=a", runner: ["self-hosted", "lan"] },
    },
  });
  expect(typed.refusals).toEqual(
    [/not empty/, /ASCII letters/, /IP address/, /device path/, /each stack once/, /region=/].map((rule) =>
      expect.stringMatching(rule),
    ),
  );
});

it("asks nothing that a flag has answered", async () => {
  typed.answers = ["gitlab"];
  const given = { ...flags, platform: "metal", spec: "cluster.yaml", stack: ["a"], organization: "acme", runner: [] };
  expect((await askQuestions("lab", given, "")).flags).toEqual({ ...given, ci: "gitlab" });
});

describe("with machines that answer", () => {
  useTalosctl();

  it("offers their disks and links, and names one of several disks by its serial", async () => {
    const pair = (id: string) => ["a", "b"].map((letter) => ({ path: `/dev/sd${letter}`, serial: id + letter }));
    const links = [{ name: "enp1s0" }];
    const sim = await simulate({
      controlPlanes: 2,
      workers: 2,
      nodes: {
        "cp-1": { disks: pair("1"), links },
        "cp-2": { disks: pair("2"), links: [...links, { name: "enp2s0" }] },
        "w-1": {
          disks: [
            { path: "/dev/sr0", cdrom: true },
            { path: "/dev/vda", serial: "3" },
          ],
        },
      },
    });
    sim.node("w-2").powerOff();
    const [controlPlanes, workers] = [sim.controlPlanes, sim.workers].map((nodes) =>
      nodes.map(({ address }) => address).join(" "),
    );
    typed.offers = [];
    typed.answers = [controlPlanes!, workers!, "/dev/sdb", "/dev/vda", "/dev/nvme0n1", sim.vip, "enp1s0"];
    const given = { ...flags, platform: "metal", name: "lab", cni: "none", ci: "none", stack: ["a"], backend: "" };
    const { installDisk } = (await askQuestions("lab", given, "")).flags;

    expect(typed.offers).toEqual([
      expect.stringMatching(/ERASE .* cp-1, cp-2: \/dev\/sda \/dev\/sdb$/),
      expect.stringMatching(/ERASE .* w-1: \/dev\/vda$/),
      expect.stringMatching(/link .*: enp1s0$/),
    ]);
    const { disks } = parseDisks(
      installDisk!,
      sim.nodes.map(({ name }) => name),
    );
    const cluster = { name: "lab", disks, controlPlanes: sim.controlPlanes, workers: sim.workers };
    const plain = (nodes) => nodes.map(({ name, address }) => ({ name, address }));
    const text = newSpecText(
      { ...cluster, controlPlanes: plain(sim.controlPlanes), workers: plain(sim.workers) },
      { platform: "metal" },
    );
    const spec = checkSpecText(text, "cluster.yaml");
    expect(Object.values(spec.nodes).map((node) => node.installDisk ?? spec.installDisk)).toEqual([
      { serial: "1b" },
      { serial: "2b" },
      "/dev/vda",
      "/dev/nvme0n1",
    ]);
    expect(sim.journal.changes()).toEqual([]);
  });
});

it.each(["sda", "", "w-9=/dev/sda", "serial:"])("refuses the install disk %j", (value) => {
  expect(parseDisks([value], ["w-1"]).problems).toHaveLength(1);
});

it("stops when a question is cancelled", async () => {
  typed.answers = [Symbol("cancel")];
  await expect(askQuestions("lab", flags, "")).rejects.toThrow("Cancelled");
});
