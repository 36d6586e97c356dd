import { expect, it } from "vitest";
import { upgradeStepsSince } from "../../src/project/upgrade-steps";

const CHANGELOG = `# Changelog
## Unreleased
### Upgrade steps
- Third,
  on two lines.
### Added
- No step.
## 0.10.0
### Upgrade steps
- First.
- Second.
## 0.9.0
### Upgrade steps
- Done long ago.
`;

it("gives the steps of every later release, in order", () => {
  expect(upgradeStepsSince("0.9.0", CHANGELOG)).toEqual(["First.", "Second.", "Third, on two lines."]);
  expect(upgradeStepsSince("0.10.0", CHANGELOG)).toEqual(["Third, on two lines."]);
});

it.each(["0.1.0", "0.2.0"])("tells a project of %s that its renderings are corrected", (version) => {
  expect(upgradeStepsSince(version)).toContainEqual(expect.stringMatching(/YAML alias.*VIP on a VLAN/));
});
