// Stands in for pulumi-language-nodejs: it starts the project's own Pulumi SDK as the real host does.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { LanguageRuntimeService } from "@pulumi/pulumi/proto/language_grpc_pb";
import * as language from "@pulumi/pulumi/proto/language_pb";
import { PackageDependency, PluginInfo } from "@pulumi/pulumi/proto/plugin_pb";
import { Empty } from "google-protobuf/google/protobuf/empty_pb";
import { engineAddress, servePlugin } from "./plugin";

const ALREADY_REPORTED = 32;
let program: ChildProcess | undefined;

/** The real host walks the whole program folder. This one reads the top of node_modules. */
function requiredPackages(directory: string): PackageDependency[] {
  const children = (folder: string) =>
    (existsSync(folder) ? readdirSync(folder) : []).map((name) => path.join(folder, name));
  return children(path.join(directory, "node_modules"))
    .flatMap((folder) => (path.basename(folder).startsWith("@") ? children(folder) : [folder]))
    .map((folder) => path.join(folder, "package.json"))
    .filter(existsSync)
    .map((file) => JSON.parse(readFileSync(file, "utf8")))
    .filter((manifest) => manifest.pulumi?.resource)
    .map(({ name, version, pulumi }) =>
      new PackageDependency()
        .setKind("resource")
        .setName(pulumi.name ?? path.basename(name))
        .setVersion(`v${pulumi.version ?? version}`)
        .setServer(pulumi.server ?? ""),
    );
}

async function run(request: language.RunRequest): Promise<language.RunResponse> {
  const info = request.getInfo()!;
  const options = info.getOptions()?.toJavaScript() ?? {};
  const directory = info.getProgramDirectory();
  const flags = {
    monitor: request.getMonitorAddress(),
    engine: engineAddress,
    organization: request.getOrganization(),
    project: request.getProject(),
    "root-directory": info.getRootDirectory(),
    stack: request.getStack(),
    pwd: directory,
    parallel: request.getParallel(),
  };
  const args = [
    ...["--require", path.join(__dirname, "no-debugger.cjs")],
    ...String(options.nodeargs ?? "")
      .split(/\s+/)
      .filter(Boolean),
    createRequire(path.join(directory, "index.js")).resolve("@pulumi/pulumi/cmd/run"),
    ...Object.entries(flags).flatMap(([name, value]) => (value === "" ? [] : [`--${name}`, `${value}`])),
    ...(request.getDryrun() ? ["--dry-run"] : []),
    info.getEntryPoint(),
    ...request.getArgsList(),
  ];
  const sdkKey = (key: string) => key.replace(/:(config:)?/, ":config:");
  const config = request
    .getConfigMap()
    .toArray()
    .map(([key, value]: string[]) => [sdkKey(key!), value]);
  const env = {
    ...process.env,
    PULUMI_CONFIG: JSON.stringify(Object.fromEntries(config)),
    PULUMI_CONFIG_SECRET_KEYS: JSON.stringify(request.getConfigsecretkeysList()),
    ...(options.typescript !== false && { PULUMI_NODEJS_TYPESCRIPT: "true" }),
    ...(options.tsconfig && { PULUMI_NODEJS_TSCONFIG_PATH: String(options.tsconfig) }),
  };

  // Pipes of its own, as the real host gives it: the SDK would make inherited ones non-blocking.
  program = spawn("node", args, { env, stdio: ["ignore", "pipe", "pipe"] });
  program.stdout!.pipe(process.stdout);
  program.stderr!.pipe(process.stderr);
  const [code] = await once(program, "close");
  const response = new language.RunResponse();
  if (code === ALREADY_REPORTED) return response.setBail(true);
  return code === 0 ? response : response.setError(`Program exited with non-zero exit code: ${code ?? -1}`);
}

servePlugin(LanguageRuntimeService, {
  getPluginInfo: () => new PluginInfo().setVersion("3.277.0"),
  getRequiredPackages: (request: language.GetRequiredPackagesRequest) =>
    new language.GetRequiredPackagesResponse().setPackagesList(
      requiredPackages(request.getInfo()!.getProgramDirectory()),
    ),
  run,
  cancel() {
    program?.kill("SIGINT");
    return new Empty();
  },
});
