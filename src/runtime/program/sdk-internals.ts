// Every use of what the Pulumi SDK does not declare or promise. Read this file first when a new SDK breaks a program.
import { AsyncResource } from "node:async_hooks";
import { createRequire } from "node:module";
import { inspect, promisify } from "node:util";
import * as pulumi from "@pulumi/pulumi";
import type * as protocol from "@pulumi/pulumi/proto/resource_pb";
import { isRecord } from "../support/json";
import { NEWEST_TESTED_SDK, OLDEST_PULUMI } from "../talos/support-matrix";
import type { StateResource } from "../tools/pulumi/state";

const sdkRequire = createRequire(require.resolve("@pulumi/pulumi"));

/** A guard that relied on a missing part of the SDK would silently never run, so the runtime refuses to load. */
function refuseSdk(lacks: string): never {
  const { version } = sdkRequire("./package.json") as { version: string };
  throw new pulumi.RunError(
    `@pulumi/pulumi ${version} lacks ${lacks}, which talos-stack needs to guard your nodes, so nothing was done. ` +
      `Run create-talos-stack update, or install a @pulumi/pulumi from ${OLDEST_PULUMI} to ${NEWEST_TESTED_SDK}.`,
  );
}

function withFunctions<T>(owner: unknown, label: string, names: readonly (keyof T & string)[]): T {
  const missing = names.find((name) => typeof Reflect.get(Object(owner) as object, name) !== "function");
  return missing === undefined ? (owner as T) : refuseSdk(`${missing} in ${label}`);
}

function sdkModule<T>(path: string, ...names: (keyof T & string)[]): T {
  try {
    sdkRequire.resolve(path);
  } catch {
    refuseSdk(path);
  }
  return withFunctions<T>(sdkRequire(path), path, names);
}

function replace<T extends object, Name extends keyof T & string>(module: T, name: Name, value: T[Name]): void {
  if (!Reflect.set(module, name, value)) refuseSdk(`a replaceable ${name}`);
}

type Anything = Record<string, { prototype: unknown }>;
const { RegisterResourceRequest, ResourceInvokeRequest, RegisterResourceResponse } = sdkModule<typeof protocol>(
  "./proto/resource_pb",
  "RegisterResourceRequest",
  "ResourceInvokeRequest",
  "RegisterResourceResponse",
);
const { ResourceMonitorClient } = sdkModule<Anything>("./proto/resource_grpc_pb", "ResourceMonitorClient");
const { Struct } = sdkModule<{ Struct: { fromJavaScript(value: object): never } }>(
  "google-protobuf/google/protobuf/struct_pb",
  "Struct",
);
sdkModule<Anything>("./runtime/settings", "signalAndWaitForShutdown");
withFunctions<Monitor>(ResourceMonitorClient!.prototype, "the engine's client", [
  "registerResource",
  "invoke",
  "signalAndWaitForShutdown",
  "getChannel",
]);
withFunctions<protocol.RegisterResourceResponse>(RegisterResourceResponse.prototype, "the engine's answers", [
  "getId",
  "getResult",
  "getObject",
  "setObject",
]);
// An Output makes up any property that is asked of it, as another Output.
const sample = withFunctions<Record<string, unknown>>(pulumi.output(0), "Output", ["promise", "allResources"]);
if (!(sample.isKnown instanceof Promise)) refuseSdk("isKnown in Output");
// These fields exist only on a resource that is registered, which a check may not do.
if (!String(pulumi.Resource).includes(".__protect")) refuseSdk("__protect in Resource");
if (!String(pulumi.ProviderResource).includes(".__registrationId")) refuseSdk("__registrationId in ProviderResource");

const sdkLog = sdkModule<{ debug: typeof pulumi.log.debug }>("./log", "debug");
const sdkDebug = sdkLog.debug;
const RPC_TRACE = /^(\w+ )?\w+ RPC finished|^(Registering resource|RegisterResource RPC prepared): t=command:local:/;

/**
 * Drops the SDK's debug messages that quote the engine's answers, since `--debug` would otherwise print the cluster's
 * keys. Every debug message also costs a call to the engine, so those that only announce a Command are dropped too.
 */
export function dropRpcTraces(): void {
  replace(sdkLog, "debug", (message, ...rest) =>
    RPC_TRACE.test(message) ? Promise.resolve() : sdkDebug(message, ...rest),
  );
}

/**
 * The SDK has Node colour an uncaught error's stack. Node 20.20 then loops until memory runs out on a frame such as
 * `node_modules/@pulumi/output.ts`, which the SDK's source maps give to every error that is thrown inside `apply`.
 */
function printErrorsWithoutColour(): void {
  let printer: { defaultErrorMessage: (error: unknown) => string };
  try {
    printer = sdkRequire("./cmd/run/error") as typeof printer;
  } catch {
    // No guard depends on this, so an SDK that prints its errors elsewhere is not refused.
    return;
  }
  const print = printer.defaultErrorMessage;
  Reflect.set(printer, "defaultErrorMessage", (error?: Error) => {
    try {
      return error?.stack ? inspect(error) : print(error);
    } catch {
      // An error with a huge object attached does not fit in a string.
      return error?.stack;
    }
  });
}
printErrorsWithoutColour();

export function isMocked(): boolean {
  return pulumi.runtime.getMonitor()?.constructor.name === "MockMonitor";
}

export interface Settled<T> {
  readonly known: boolean;
  readonly secret: boolean;
  /** Undefined when it is not known. */
  readonly value?: T;
}

/** Waits for an Output even in a preview that does not know it, where `apply` would never call back. */
export async function settle<T>(output: pulumi.Output<T>): Promise<Settled<T>> {
  // The SDK has had these since 1.0, and leaves them out of its declarations.
  const inner = output as unknown as { isKnown: Promise<boolean>; promise(): Promise<T> };
  const [known, secret, value] = await Promise.all([inner.isKnown, pulumi.isSecret(output), inner.promise()]);
  return { known, secret, value: known ? value : undefined };
}

type DependsOn = pulumi.ResourceOptions["dependsOn"];

/** The SDK's own reading of `dependsOn`, which it does not declare. */
const sdk = sdkModule<{
  gatherExplicitDependencies(given: DependsOn): Promise<pulumi.Resource[]>;
  getAllTransitivelyReferencedResources(
    resources: Set<pulumi.Resource>,
    exclude: Set<pulumi.Resource>,
  ): Promise<pulumi.Resource[]>;
}>("./runtime/dependsOn", "gatherExplicitDependencies", "getAllTransitivelyReferencedResources");

/** What `dependsOn` waits for: a component stands for its descendants. */
export async function expandDependencies(given: DependsOn, exclude = new Set<pulumi.Resource>()) {
  return sdk.getAllTransitivelyReferencedResources(new Set(await sdk.gatherExplicitDependencies(given)), exclude);
}

/** An Output's value, or undefined when a preview does not know it. The Output's dependencies are left behind. */
export async function valueOf<T>(output: pulumi.Output<T>): Promise<T | undefined> {
  return (await settle(output)).value;
}

/** The resources that an Output's value comes from. */
export function resourcesBehind(output: pulumi.Output<unknown>): Promise<Set<pulumi.Resource>> {
  return (output as unknown as { allResources(): Promise<Set<pulumi.Resource>> }).allResources();
}

/** Has a resource's children inherit the protection in `opts`, whatever the resource itself was registered with. */
export function setInheritedProtection(resource: pulumi.Resource, opts: pulumi.ResourceOptions): void {
  const inherited = (opts.parent as { __protect?: boolean } | undefined)?.__protect;
  Object.assign(resource, { __protect: opts.protect ?? inherited ?? false });
}

/** With no reference, the SDK never offers a provider to the engine, which would look for its plugin. */
export function hideProviderFromEngine(provider: pulumi.Resource): void {
  Object.defineProperty(provider, "__registrationId", { get: () => undefined, set: () => {} });
}

/** The SDK keeps each run's settings in a store, which is local to the run only for an inline program. */
const stores = sdkModule<{ getStore(): object; getLocalStore(): object | undefined }>(
  "./runtime/state",
  "getStore",
  "getLocalStore",
);

/** One value for each run of a program. The Automation API runs many in one process, even at the same time. */
export function perRun<T>(make: () => T): () => T {
  const values = new WeakMap<object, T>();
  return () => {
    const run = stores.getStore();
    if (!values.has(run)) values.set(run, make());
    return values.get(run)!;
  };
}

/** Whether this is an inline program of the Automation API, which shares its host's process. */
export function isInlineProgram(): boolean {
  return stores.getLocalStore() !== undefined && !isMocked();
}

type Rpc<Response> = (request: unknown, callback: (error: Error | null, response?: Response) => void) => unknown;

/** The gRPC client of the engine's resource monitor. Its calls are those of Pulumi's language protocol. */
interface Monitor {
  registerResource: Rpc<protocol.RegisterResourceResponse>;
  invoke: Rpc<{ getReturn(): { toJavaScript(): unknown } | undefined }>;
  /** Says that the program is done. The engine then runs its deletes, and answers after them. */
  signalAndWaitForShutdown: Rpc<unknown>;
  getChannel(): { getConnectivityState(tryToConnect: boolean): number };
}

const [RESULT_SUCCESS, RESULT_FAIL] = [0, 1];
const CHANNEL_TRANSIENT_FAILURE = 3;
const monitor = () => pulumi.runtime.getMonitor() as unknown as Monitor;

const SKIPPED = "talosStackSkipped";
const rpc = sdkModule<{ resolveProperties: (...args: unknown[]) => void }>("./runtime/rpc", "resolveProperties");
const { resolveProperties } = rpc;
if (resolveProperties.length !== 8) refuseSdk("resolveProperties with its eight parameters");
replace(rpc, "resolveProperties", (resource, resolvers, type, name, outputs, dependencies, error, keepUnknowns) =>
  resolveProperties(
    resource,
    resolvers,
    type,
    name,
    outputs,
    dependencies,
    error,
    keepUnknowns || SKIPPED in (outputs as object),
  ),
);

/**
 * Marks a create that `--target` or `--run-program` skipped, so that its outputs are unknown. Most SDKs would give them
 * as undefined. The answer's `result` cannot be used for this, because SDKs 3.252 to 3.270 take anything but success
 * for an error.
 */
function markAsSkipped(response: protocol.RegisterResourceResponse): void {
  const outputs = (response.getObject() as { toJavaScript(): object } | undefined)?.toJavaScript();
  response.setObject(Struct.fromJavaScript({ ...outputs, [SKIPPED]: true }));
}

export interface EngineWatcher {
  resourceFailed(): void;
  /** If it throws, the program fails and nothing is deleted. */
  beforeDeletes(): void;
  afterDeletes(): void;
  /** Only for an inline program, whose process goes on after a run that failed. */
  gone(): void;
}

export function watchEngine(watcher: EngineWatcher): void {
  const client = monitor();
  const isInline = isInlineProgram();
  let wasTurnedAway = false;
  const register = client.registerResource.bind(client);
  client.registerResource = (request, callback) =>
    register(request, (error, response) => {
      wasTurnedAway ||= error !== null;
      const result: number | undefined = response?.getResult();
      if (result === RESULT_FAIL) watcher.resourceFailed();
      const isCustom = (request as protocol.RegisterResourceRequest).getCustom();
      if (isCustom && result === RESULT_SUCCESS && !response!.getId()) markAsSkipped(response!);
      callback(error, response);
    });
  const signal = client.signalAndWaitForShutdown.bind(client);
  client.signalAndWaitForShutdown = (request, callback) =>
    // After the promises of the last resource have run.
    setImmediate(() => {
      try {
        watcher.beforeDeletes();
      } catch (error) {
        if (!isInline) process.exitCode = 1;
        return callback(error as Error);
      }
      signal(request, (error, response) => {
        // An engine that has given up on the update takes no more calls. One that was killed may have left deletes behind.
        if (!error || wasTurnedAway) watcher.afterDeletes();
        callback(error, response);
      });
    });
  whenEngineIsGone(() => watcher.gone());
  if (isInline) return;
  // When an update has failed, the SDK drops this client and ends with 0, unless Pulumi kills it first. That would pass
  // for a program that has let the deletes go ahead. After any other code, no engine begins them.
  const store: { terminated?: boolean } = stores.getStore();
  process.prependListener("exit", () => {
    if (wasTurnedAway || store.terminated) process.exitCode ||= 1;
  });
}

/** Only for an inline program, whose process goes on after a run that failed. */
export function whenEngineIsGone(then: () => void): void {
  if (!isInlineProgram()) return;
  const client = monitor();
  const timer = setInterval(() => {
    if (client.getChannel().getConnectivityState(true) !== CHANNEL_TRANSIENT_FAILURE) return;
    clearInterval(timer);
    then();
  }, 100).unref();
}

/**
 * Runs `work` when the engine has finished its last step, deletes included, and waits only for the program to end.
 * `beforeExit` would not serve an inline program, and fires before the deletes as well as after them.
 */
export function afterLastStep(work: () => Promise<void>): void {
  const client = monitor();
  const signal = client.signalAndWaitForShutdown.bind(client);
  const inThisRun = AsyncResource.bind(work);
  client.signalAndWaitForShutdown = (request, callback) =>
    signal(request, (error, response) => {
      const goOn = () => callback(error, response);
      inThisRun().then(goOn, goOn);
    });
}

/** Runs `work` once the program has declared all its resources, in a preview too, and has the deletes wait for it. */
export function beforeDeletes(work: () => Promise<void>): void {
  const client = monitor();
  const signal = client.signalAndWaitForShutdown.bind(client);
  const inThisRun = AsyncResource.bind(work);
  client.signalAndWaitForShutdown = (request, callback) => {
    const goOn = () => signal(request, callback);
    inThisRun().then(goOn, goOn);
  };
}

async function askEngine<T>(token: string, args: object): Promise<T> {
  const request = new ResourceInvokeRequest().setTok(token);
  request.setArgs(Struct.fromJavaScript(args));
  const response = await promisify(monitor().invoke.bind(monitor()))(request);
  return response?.getReturn()?.toJavaScript() as T;
}

/** The id of the resource that this run has registered at a URN. Undefined unless the engine confirms one. */
export function registeredId(urn: string): Promise<string | undefined> {
  return askEngine<{ id?: string } | undefined>("pulumi:pulumi:getResource", { urn }).then(
    (resource) => resource?.id,
    () => undefined,
  );
}

/**
 * The outputs of a stack's entries by URN, decrypted. `pulumi.runtime.invoke` would also look up each resource
 * that some component has among its outputs, and fail for those that the program has not declared yet.
 */
export async function readStackOutputs(stackName: string): Promise<Map<string, Record<string, unknown>>> {
  type Answer = { outputs: Record<string, { outputs?: object }> };
  const { outputs } = await askEngine<Answer>("pulumi:pulumi:readStackResourceOutputs", { stackName });
  return new Map(Object.entries(outputs).map(([urn, entry]) => [urn, openAll(entry.outputs ?? {})]));
}

/** At any depth, since a Stash's input has secrets inside its secret. */
function openAll(values: object): Record<string, unknown> {
  const open = (value: unknown): unknown => {
    if (pulumi.runtime.isRpcSecret(value)) return open(Reflect.get(value as object, "value"));
    return Array.isArray(value) ? value.map(open) : isRecord(value) ? openAll(value) : value;
  };
  return Object.fromEntries(Object.entries(values).map(([key, value]) => [key, open(value)]));
}

/** From now on, a resource reaches the engine only if `mayPass` says so. Its URN there lacks the types of its parents. */
export function screenResources(mayPass: (resource: StateResource) => boolean): void {
  const client = monitor();
  const register = client.registerResource.bind(client);
  const urnStart = `urn:pulumi:${pulumi.getStack()}::${pulumi.getProject()}`;
  const isPassed = AsyncResource.bind((request: protocol.RegisterResourceRequest) =>
    mayPass({
      urn: `${urnStart}::${request.getType()}::${request.getName()}`,
      type: request.getType(),
      custom: request.getCustom(),
      inputs: openAll((request.getObject() as { toJavaScript(): object } | undefined)?.toJavaScript() ?? {}),
      ignoreChanges: request.getIgnorechangesList(),
    }),
  );
  client.registerResource = (request, callback) =>
    isPassed(request as protocol.RegisterResourceRequest) && register(request, callback);
}

/**
 * Ends an inline program's update. The SDK only logs such a program's late errors, and then waits for ever or lets the
 * deletes go ahead. The engine stops at once for a resource whose parent it does not know, whatever its flags.
 */
export function abortUpdate(): void {
  const parent = `urn:pulumi:${pulumi.getStack()}::${pulumi.getProject()}::talos-stack:index:Refusal::see the first error`;
  const request = new RegisterResourceRequest().setType("talos-stack:index:Refusal").setName("stop").setParent(parent);
  monitor().registerResource(request, () => {});
}
