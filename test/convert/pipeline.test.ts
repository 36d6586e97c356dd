import { expect, it } from "vitest";
import { type Answers, resolveAnswers } from "../../src/project/answers";
import { ciFiles } from "../../src/project/ci-files";
import { layoutOf } from "../../src/project/layout";
import { scratchFolder } from "../project/projects";

function pipelineOf(given: Partial<Answers>): string {
  const answers = resolveAnswers(given);
  return ciFiles(answers, layoutOf(scratchFolder(), answers))
    .map(({ content }) => String(content).replaceAll("npm ci --ignore-scripts", "npm ci"))
    .join("\n");
}

it.each(["github", "gitlab"] as const)(
  "gives a converted project the %s pipeline of an adopted one, apart from its install scripts",
  (ci) => {
    expect(pipelineOf({ ci, origin: "converted" })).toBe(pipelineOf({ ci, origin: "adopted" }));
    expect(pipelineOf({ ci, origin: "converted" })).not.toBe(pipelineOf({ ci, origin: "migrated" }));
  },
);
