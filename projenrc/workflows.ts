import { github, type Project } from "projen";

const { READ, WRITE } = github.workflows.JobPermission;

const checkout = (more = {}) => ({ uses: "actions/checkout@v5", with: { "persist-credentials": false, ...more } });
const node = (version: string) => ({
  uses: "actions/setup-node@v5",
  with: { "node-version": version, "package-manager-cache": false },
});

const testSteps = (version: string) => [
  // The update tests build earlier commits.
  checkout({ "fetch-depth": 0 }),
  node(version),
  { uses: "pulumi/actions@v7" },
  { uses: "mamba-org/setup-micromamba@v2" },
  { run: "npm ci" },
  {
    name: "Install the official talosctl releases",
    run: 'npx tsx test/toolchain/official-talosctl.ts "$RUNNER_TEMP" >> "$GITHUB_PATH"',
  },
  { name: "Install what npm test needs besides", run: "npx tsx test/toolchain/install.ts sops rclone" },
  { run: "npm test" },
  { run: "npm run test:rollouts" },
  { run: "npm run test:e2e" },
];

const test: github.workflows.Job = {
  runsOn: ["ubuntu-latest"],
  timeoutMinutes: 90,
  permissions: { contents: READ },
  env: { THOROUGH: "1" },
  strategy: { failFast: false, matrix: { domain: { node: [20, 24] } } },
  steps: [...testSteps("${{ matrix.node }}"), { run: "npm run lint" }],
};

const macos: github.workflows.Job = {
  runsOn: ["macos-latest"],
  timeoutMinutes: 90,
  permissions: { contents: READ },
  // The registry comes from a Debian package. With this, the tests of a missing tool are skipped and do not fail.
  env: { CI: "false" },
  steps: [
    {
      name: "Add the addresses of the simulated nodes",
      run: 'for i in $(seq 2 254); do sudo ifconfig lo0 alias "127.0.0.$i" up; done',
    },
    ...testSteps("24"),
  ],
};

const real: github.workflows.Job = {
  runsOn: ["ubuntu-latest"],
  timeoutMinutes: 360,
  permissions: { contents: READ },
  steps: [
    checkout(),
    node("24"),
    { uses: "actions/setup-go@v6", with: { "go-version": "1.26", cache: false } },
    { uses: "pulumi/actions@v7" },
    { uses: "mamba-org/setup-micromamba@v2" },
    {
      name: "Allow user namespaces and KVM, and trust Debian's archive",
      run: [
        "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0",
        "sudo chmod a+rw /dev/kvm",
        "sudo apt-get update",
        "sudo apt-get install --yes debian-archive-keyring",
      ].join("\n"),
    },
    { run: "npm ci" },
    {
      uses: "actions/cache@v4",
      with: {
        path: ["talosctl-*", "real-talos-*", "real-etcd-*", "real-containerd-*"]
          .map((folder) => `~/.cache/create-talos-stack/${folder}`)
          .join("\n"),
        key: "real-${{ hashFiles('test/real/build/programs.ts', 'test/toolchain/catalogue.ts') }}",
      },
    },
    { run: "npm run test:real" },
    { if: "failure()", uses: "actions/upload-artifact@v4", with: { name: "logs", path: "test-reports/real" } },
  ],
};

export function addWorkflows(project: Project): void {
  const hub = new github.GitHub(project, { mergify: false, pullRequestLint: false });

  const tests = hub.addWorkflow("test");
  tests.on({ push: { branches: ["main"] }, pullRequest: {}, workflowCall: {} });
  tests.addJob("test", test);
  tests.addJob("macos", macos);

  const machines = hub.addWorkflow("real-machines");
  machines.on({ schedule: [{ cron: "17 3 * * 1" }], workflowDispatch: {} });
  machines.addJob("real", real);

  const release = hub.addWorkflow("release");
  release.on({ push: { tags: ["v*"] } });
  release.addJob("test", { uses: "./.github/workflows/test.yml", permissions: { contents: READ } });
  release.addJob("publish", {
    needs: ["test"],
    runsOn: ["ubuntu-latest"],
    environment: "npm",
    // npm trusts this workflow's identity, so there is no token to store.
    permissions: { contents: READ, idToken: WRITE },
    steps: [
      checkout(),
      node("24"),
      {
        name: "Check that the tag is the package's version",
        run: 'test "$GITHUB_REF_NAME" = "v$(node -p \'require("./package.json").version\')"',
      },
      { run: "npm ci" },
      {
        name: "Name the repository, which the provenance must match",
        run: 'npm pkg set repository.type=git "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"',
      },
      { run: "npm publish --provenance" },
    ],
  });
}
