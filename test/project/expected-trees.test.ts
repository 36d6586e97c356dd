// After a change to templates/, run this file with UPDATE_EXPECTED=1 and review the diff.
import { rmSync } from "node:fs";
import path from "node:path";
import { expect, it } from "vitest";
import { writeFiles } from "../support/checkout";
import { cli, scratchFolder, treeOf } from "./projects";

const expectedFolder = (name: string) => path.join(__dirname, "expected", name);
/** Copied or derived from the runtime, whose own tests cover it. */
const FROM_THE_RUNTIME = /^sdks\/(talos-stack\/|talos-stack\.manifest|cluster\.schema|create-talos-stack-)/;

/** Each folder but `example` holds only the files that differ from the example's. */
const CASES = {
  example: "",
  "single-node-ipv6": "--control-plane solo=fd00::11 --talos-version 1.12.6 --cni none --package-manager yarn-berry",
  "github-self-managed":
    "--ci github --stack prod --stack staging --backend s3://state/lab?region=eu-west-1 --runner self-hosted,lan",
  "github-oidc-hcloud": "--ci github --organization acme --platform hcloud --package-manager pnpm",
  "gitlab-oidc-proxmox": "--ci gitlab --organization acme --platform proxmox --runner lan --package-manager bun",
  projen: "--projen",
};

it.each(Object.entries(CASES))("writes the tree in expected/%s", async (name, flags) => {
  const cwd = scratchFolder();
  const result = await cli(["lab", "--yes", "--no-install", "--no-git", ...flags.split(" ").filter(Boolean)], { cwd });
  expect(result).toMatchObject({ code: 0 });

  const files = Object.entries(treeOf(path.join(cwd, "lab"), "utf8"))
    .filter(([file]) => !FROM_THE_RUNTIME.test(file))
    // These follow the Node that runs the test and the content of the package.
    .map(([file, text]) => [
      file,
      text.replaceAll('"^3.248.0"', '"~3.248.0"').replace(/-[\d.]+-\w{8}\.tgz/, "-BUILD.tgz"),
    ]);
  const base = name === "example" ? {} : treeOf(expectedFolder("example"), "utf8");
  if (process.env.UPDATE_EXPECTED) {
    rmSync(expectedFolder(name), { recursive: true, force: true });
    writeFiles(expectedFolder(name), Object.fromEntries(files.filter(([file, text]) => base[file!] !== text)));
  }
  expect(Object.fromEntries(files)).toEqual({ ...base, ...treeOf(expectedFolder(name), "utf8") });
});
