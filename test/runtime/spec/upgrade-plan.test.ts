import { expect, it } from "vitest";
import { SUPPORT_MATRIX } from "../../../src/runtime/talos/support-matrix";
import { talosctlObstacle, upgradeObstacle, upgradePath } from "../../../src/runtime/talos/upgrade-paths";

const pair = (text) => ({ talosVersion: text.split(" ")[0], kubernetesVersion: text.split(" ")[1] });

it.each([
  ["v1.12.6 v1.34.3", "v1.12.6 v1.34.3"],
  ["v1.12.8 v1.34.3", "v1.14.1 v1.35.0"],
  ["v1.13.1 v1.34.3", "v1.14.1 v1.34.3"],
  ["v1.13.0-rc.1 v1.34.3", "v1.13.0 v1.34.4"],
  ["v1.9.6 v1.32.4", "v1.11.6 v1.32.4"],
  ["v1.9.0 v1.32.4", "v1.10.0 v1.32.4"],
  ["v1.14.1 v1.37.0", "v1.15.0 v1.38.0"],
])("allows %s to %s", (from, to) => expect(upgradeObstacle(pair(from), pair(to))).toBeUndefined());

it.each([
  ["v1.12.6 v1.34.3", "v1.12.6 v1.34.2", /Kubernetes .* is a downgrade/],
  [
    "v1.12.6 v1.33.1",
    "v1.12.6 v1.35.2",
    /skips 1\.34[^]*1\. talosVersion: v1.12.6, kubernetesVersion: v1.34.x\n.*v1.35.2$/,
  ],
  ["v1.11.5 v1.34.3", "v1.14.1 v1.34.3", /from 1\.12 or later[^]*1\. talosVersion: v1.13.9/],
  ["v1.9.5 v1.32.4", "v1.11.6 v1.32.4", /etcd 3\.6[^]*1\. talosVersion: v1.10.9.*\n.*v1.11.6/],
  ["v1.10.2 v1.32.4", "v1.14.1 v1.32.4", /1\. talosVersion: v1.10.9.*\n.*v1.12.11/],
  ["v1.12.7 v1.34.3", "v1.14.1 v1.34.3", /etcd 3\.7[^]*1\. talosVersion: v1.12.11.*\n.*v1.14.1/],
  ["v1.13.0 v1.34.3", "v1.14.1 v1.35.0", /etcd 3\.7[^]*1\. talosVersion: v1.13.9.*v1.34.3\n.*v1.14.1/],
  ["v1.12.6 v1.31.0", "v1.14.1 v1.32.0", /does not run Kubernetes v1.31.0/],
])("refuses %s to %s", (from, to, expected) => expect(upgradeObstacle(pair(from), pair(to))).toMatch(expected));

it("refuses a talosctl that does not know the Talos under a Kubernetes upgrade", () => {
  expect(talosctlObstacle("v1.12.6", "v1.35.2", "v1.13.9")).toMatch(/Install talosctl 1\.13/);
  expect(talosctlObstacle("v1.12.6", "v1.35.2", "v1.12.11")).toBeUndefined();
});

it("offers a path of allowed steps between any two supported pairs", () => {
  const pairs = SUPPORT_MATRIX.flatMap(({ talos, kubernetes: { oldest, newest } }) =>
    Array.from({ length: newest - oldest + 1 }, (_, i) => [talos, oldest + i]),
  );
  const named = ([talos, kubernetes]) => pair(`v1.${talos}.1 v1.${kubernetes}.1`);
  for (const from of pairs) {
    for (const to of pairs.filter((other) => other !== from && other[0] >= from[0] && other[1] >= from[1])) {
      const path = upgradePath(named(from), named(to)).map((step) =>
        JSON.parse(JSON.stringify(step).replaceAll(".x", ".1")),
      );
      expect(path.at(-1)).toEqual(named(to));
      path.forEach((step, index) => expect(upgradeObstacle(path[index - 1] ?? named(from), step)).toBeUndefined());
    }
  }
});
