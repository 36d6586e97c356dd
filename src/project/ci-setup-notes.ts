// What only the user can do at the CI service, so that the keys reach the deployed branch and nothing else.
import { shortStackName } from "../runtime/support/project";
import type { Answers } from "./answers";
import { requiredSecrets } from "./ci-files";

export function needsSetUp(answers: Answers, before: Answers | undefined): boolean {
  return (
    answers.ci !== before?.ci ||
    answers.pullRequests !== before.pullRequests ||
    answers.stacks.some((stack) => !before.stacks.includes(stack))
  );
}

export function ciSetupNotes(answers: Answers): string[] {
  return [
    ...(answers.ci === "github" ? githubNotes(answers) : gitlabNotes(answers)),
    "CI backups need an age public key under backup.recipients in talos-stack.json.",
    ...(answers.runners.length > 0
      ? []
      : ["CI uses shared runners. If they cannot reach the nodes, update with --runner LABEL."]),
  ];
}

const named = ({ stacks }: Answers, ending = "") => stacks.map((stack) => shortStackName(stack) + ending).join(", ");

const environments = (answers: Answers, ending = "") =>
  `the ${answers.stacks.length > 1 ? "environments" : "environment"} ${named(answers, ending)}`;

function trustNotes({ organization, backendRole }: Answers, tokens: string): string[] {
  return [
    ...(organization
      ? [`Register the CI service as an OIDC issuer of ${organization}, and allow only ${tokens}.`]
      : []),
    ...(backendRole ? [`Let ${backendRole} use the bucket, and trust only ${tokens}.`] : []),
  ];
}

function githubNotes(answers: Answers): string[] {
  const { branch, runners, pullRequests } = answers;
  const secrets = requiredSecrets(answers);
  const withSecrets = named(answers, "-secrets");
  return [
    `Protect the branch ${branch}. Under Settings > Environments, make ${withSecrets} and let only ${branch} deploy there.`,
    ...(secrets.length > 0
      ? [`Put these secrets there, and not in the repository's own, which any branch can read: ${secrets.join(", ")}.`]
      : []),
    ...trustNotes(answers, `the ID tokens of ${environments(answers, "-secrets")} in this repository`),
    `For approvals, make ${environments(answers)} with required reviewers and the variable TALOS_APPROVAL=configured. ` +
      "Where your plan has no required reviewers, give the repository the variable TALOS_APPROVAL=manual, " +
      "and start each deploy by hand.",
    "On a plan without environments, such as GitHub Free for a private repository, the secrets can only be the " +
      "repository's. Whoever can push a branch can then edit a workflow to read them.",
    ...(runners.length > 0
      ? [
          `A branch can edit a workflow to ask for your runners. Limit their runner group to the deploy, drift and ` +
            `backup workflows at ${branch}. Where your plan cannot, whoever can push can reach the nodes' network.`,
        ]
      : []),
    ...(pullRequests === "preview"
      ? [
          `A full preview runs a pull request's code with the cluster's keys. Make ${named(answers, "-preview")} with ` +
            "the same secrets or trust, and with required reviewers who read that code first.",
        ]
      : []),
  ];
}

function gitlabNotes(answers: Answers): string[] {
  const { branch, runners, pullRequests } = answers;
  const secrets = requiredSecrets(answers);
  return [
    `Protect the branch ${branch}${runners.length > 0 ? ", and mark your runners as protected" : ""}.`,
    ...(secrets.length > 0
      ? [`Add these variables as protected and masked, so that no other branch gets them: ${secrets.join(", ")}.`]
      : []),
    ...trustNotes(answers, `this project's ID tokens for the branch ${branch}`),
    `Protect ${environments(answers)}. On GitLab Free, which cannot, whoever may merge may also start a deploy.`,
    `Add a pipeline schedule on ${branch} for the drift and backup jobs.`,
    ...(pullRequests === "preview"
      ? [
          "A full preview runs a merge request's code with the cluster's keys, so whoever can push a branch can read " +
            `them. It needs a runner, and the variables for ${environments(answers, "-preview")}, unprotected.`,
        ]
      : []),
  ];
}
