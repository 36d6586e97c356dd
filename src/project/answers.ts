import * as z from "zod";
import { ProblemsError } from "../runtime/support/errors";
import { shortStackName } from "../runtime/support/project";
import { problemsOf } from "../runtime/support/zod-problems";
import { roleAdvice } from "./bucket-login";
import { PACKAGE_MANAGERS, type PackageManager } from "./package-managers";

const CI_SYSTEMS = ["none", "github", "gitlab"] as const;
const PULL_REQUEST_JOBS = ["plan", "preview"] as const;
export const PLATFORMS = ["metal", "hcloud", "proxmox"] as const;
export type Platform = (typeof PLATFORMS)[number];

/** What decides a project's managed files. They are saved under `answers` in talos-stack.json. */
export interface Answers {
  /** A migrated project has no cluster spec. @default "new" */
  readonly origin: "new" | "adopted" | "migrated" | "converted";
  /** Where the machines come from. It only shapes the files written at creation. @default "metal" */
  readonly platform: Platform;
  /** @default "npm" */
  readonly packageManager: PackageManager;
  /** Whether .projenrc.ts writes the managed files. @default false */
  readonly projen: boolean;
  /** The Pulumi stacks that CI works on, in the order in which it deploys them. @default ["prod"] */
  readonly stacks: readonly string[];
  /** @default "none" */
  readonly ci: (typeof CI_SYSTEMS)[number];
  /** GitHub runner labels or GitLab runner tags. @default - the service's shared runners */
  readonly runners: readonly string[];
  /** The branch that CI deploys. @default "main" */
  readonly branch: string;
  /** What a pull request gets: the plan from its files, or also a preview with the stack's secrets. @default "plan" */
  readonly pullRequests: (typeof PULL_REQUEST_JOBS)[number];
  /** The URL of a self-managed backend, for CI. @default - Pulumi Cloud */
  readonly backend?: string;
  /** The identity as which CI signs in to the backend's bucket with OIDC. @default - keys in CI secrets */
  readonly backendRole?: string;
  /** The Pulumi Cloud organization that CI signs in to with OIDC. @default - an access token instead */
  readonly organization?: string;
  /** More CI secrets that the program needs as environment variables. @default [] */
  readonly ciSecrets: readonly string[];
}

// These values reach workflows and shell scripts, so each is held to characters that mean nothing there.
const matching = (pattern: RegExp, rule: string) =>
  z.string().trim().max(200, "Use at most 200 characters.").regex(pattern, rule);
const list = (item: z.ZodString) => z.array(item).max(100, "List at most 100.");
const oneOf = <const T extends readonly string[]>(values: T) => z.string().trim().toLowerCase().pipe(z.enum(values));
const WORDS = "ASCII letters, digits, dots, hyphens and underscores";

export const answersSchema = z.strictObject({
  origin: oneOf(["new", "adopted", "migrated", "converted"])
    .default("new")
    .describe("new, adopted, migrated or converted."),
  platform: oneOf(PLATFORMS).default("metal"),
  packageManager: oneOf(PACKAGE_MANAGERS).default("npm"),
  projen: z.boolean().default(false),
  stacks: list(matching(/^\w[\w.-]*(\/\w[\w.-]*){0,2}$/, `Use ${WORDS}, as in prod or acme/prod.`))
    .min(1, "List at least one stack.")
    .refine(
      (stacks) => new Set(stacks.map((stack) => shortStackName(stack).toLowerCase())).size === stacks.length,
      "Name each stack once.",
    )
    .default(["prod"]),
  ci: oneOf(CI_SYSTEMS).default("none"),
  runners: list(matching(/^\w[\w .:/=@+-]*$/, "Use ASCII letters, digits, spaces and . _ : / = @ + -")).default([]),
  branch: matching(/^\w[\w./-]*$/, `Use ${WORDS}, and slashes.`).default("main"),
  pullRequests: oneOf(PULL_REQUEST_JOBS).default("plan").describe("plan or preview."),
  backend: matching(
    /^(?!.*(:\/\/[^/]*:[^/]*@|password=))(s3|gs|azblob|postgres|file|https?):\/\/[\w.~:/?&=@%+,-]+$/,
    "Use a URL that pulumi login takes, such as s3://bucket/path, with no password in it.",
  ).optional(),
  backendRole: z.string().trim().max(600, "Use at most 600 characters.").optional(),
  organization: matching(/^\w[\w.-]*$/, `Use ${WORDS}.`).optional(),
  ciSecrets: list(
    matching(/^(?!GITHUB_)[A-Z_][A-Z\d_]*$/, "Use capital letters, digits and underscores, not starting with GITHUB_."),
  ).default([]),
});

export const FLAGS: Partial<Record<keyof Answers, string>> = {
  platform: "--platform",
  projen: "--projen",
  packageManager: "--package-manager",
  stacks: "--stack",
  ci: "--ci",
  runners: "--runner",
  branch: "--branch",
  pullRequests: "--pull-requests",
  backend: "--backend",
  backendRole: "--backend-role",
  organization: "--organization",
  ciSecrets: "--ci-secret",
};

/** Checks answers and fills in the defaults. Problems name the `file` they came from, or else their flag. */
export function resolveAnswers(given: Partial<Record<keyof Answers, unknown>>, file?: string): Answers {
  const result = answersSchema.safeParse(given, { reportInput: true });
  const findings = result.success ? conflictsOf(result.data) : problemsOf(result.error, answersSchema);
  if (result.success && findings.length === 0) return result.data;
  throw new ProblemsError(
    findings.map(({ path: [key], message, fix }) => {
      // A refused URL may hold a password.
      const text = key === "backend" ? "backend cannot be this." : message;
      const flag = file ? undefined : FLAGS[key as keyof Answers];
      return { file, message: flag ? text.replace(/^\w+(\[\d+\])?/, flag) : text, fix };
    }),
  );
}

function conflictsOf({ backend, backendRole, organization }: Answers) {
  const advice = roleAdvice({ backend, backendRole });
  if (advice) return [{ path: ["backendRole"], message: "backendRole does not suit the backend.", fix: advice }];
  if (!organization || !backend || /^https?:/.test(backend)) return [];
  const fix = 'OIDC signs in to Pulumi Cloud only. Drop one of the two; an empty value, "", clears a saved one.';
  return [{ path: ["organization"], message: "organization cannot go with a self-managed backend.", fix }];
}

/** Not part of `resolveAnswers`, since a saved backend may count on a region that its runner sets. */
export function requireRegion(answers: Answers, before?: Answers): void {
  const { ci, backend = "", ciSecrets } = answers;
  const isNew = backend !== before?.backend || before.ci === "none";
  const hasRegion = /[?&]region=[^&]/.test(backend) || ciSecrets.some((name) => /^AWS_(DEFAULT_)?REGION$/.test(name));
  if (ci === "none" || !isNew || !backend.startsWith("s3://") || hasRegion) return;
  const fix = `Add the bucket's region, as in '${backend}${backend.includes("?") ? "&" : "?"}region=eu-central-1'.`;
  throw new ProblemsError([{ message: "--backend names no region, and CI has no AWS profile to take one from.", fix }]);
}

/** Only a program that we did not write may have dependencies that need their install scripts. */
export const hasOwnProgram = ({ origin }: Answers): boolean => origin === "migrated" || origin === "converted";

/** Lays changes over saved answers. Undefined keeps the saved one. */
export function mergeAnswers(saved: object, changes: object): Record<string, unknown> {
  const given = Object.entries(changes).filter(([, value]) => value !== undefined);
  return Object.fromEntries(
    Object.entries({ ...saved, ...Object.fromEntries(given) }).filter(([, value]) => value !== ""),
  );
}

/** The answers as talos-stack.json keeps them: CI's own appear once there is CI, or once they are given. */
export function answersToSave(answers: Answers): Partial<Answers> {
  if (answers.ci !== "none") return answers;
  const defaults = answersSchema.parse({});
  const isUnused = (key: string) =>
    (["runners", "branch", "pullRequests", "ciSecrets"] as const).some(
      (name) => name === key && String(answers[name]) === String(defaults[name]),
    );
  return Object.fromEntries(Object.entries(answers).filter(([key]) => !isUnused(key)));
}
