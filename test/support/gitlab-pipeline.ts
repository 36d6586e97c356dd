import YAML from "yaml";

type Job = ReturnType<typeof YAML.parse>;

/** A pipeline's jobs by name, each with what it extends. */
export function gitlabJobs(text: string): Record<string, Job> {
  const pipeline = YAML.parse(text, { version: "1.1" });
  const resolved = (name: string): Job => {
    const job = pipeline[name];
    const base = job.extends ? resolved(job.extends) : {};
    const variables = (base.variables ?? job.variables) && { variables: { ...base.variables, ...job.variables } };
    return { ...base, ...job, ...variables };
  };
  const names = Object.keys(pipeline).filter((name) => !name.startsWith("."));
  return Object.fromEntries(names.map((name) => [name, resolved(name)]));
}

/** The rule that puts a job in a pipeline with these variables, whichever files changed. */
export function ruleFor({ rules = [{}] }: Job, variables: Record<string, string>): Job | undefined {
  const holds = (condition = "true") => {
    const source = condition
      .replace(/(\$\w+) ([=!])~ (\/[^/]*\/i?)/g, (_, value, sign, pattern) => {
        return `${sign === "!" ? "!" : ""}${pattern}.test(${value} ?? "")`;
      })
      .replace(/\$(\w+)/g, "variables.$1");
    return new Function("variables", `return ${source}`)(variables);
  };
  return rules.find((rule) => holds(rule.if));
}
