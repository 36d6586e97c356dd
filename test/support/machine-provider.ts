// Stands in for a cloud's provider, inside the test's process. It waits for no node, as the real ones do not.
import * as grpc from "@grpc/grpc-js";
import { PluginInfo } from "@pulumi/pulumi/proto/plugin_pb";
import { ResourceProviderService } from "@pulumi/pulumi/proto/provider_grpc_pb";
import * as provider from "@pulumi/pulumi/proto/provider_pb";
import { Empty } from "google-protobuf/google/protobuf/empty_pb";
import { Struct } from "google-protobuf/google/protobuf/struct_pb";
import { onTestFinished } from "vitest";
import { unaryHandlers } from "../toolchain/stand-ins/plugin";
import { differences, UNKNOWN } from "../toolchain/stand-ins/property-values";

type Properties = ReturnType<typeof JSON.parse>;

export interface Kind {
  /** Gives what the cloud adds to the inputs. */
  create: (inputs: Properties, id: string) => object | Promise<object>;
  /** The outputs that `create` decides, which a preview does not know and an update keeps. */
  computed: string[];
  /** From the real provider's source: the inputs whose change replaces the resource. */
  replacedBy?: string[];
  delete?: (outputs: Properties) => Promise<void>;
}

/** `kinds` is by the last part of a type's name. Any other type only stores its inputs. */
export async function startMachineProvider(name: string, kinds: Record<string, Kind>) {
  const changes: string[] = [];
  let lastId = 100;
  const read = (struct?: Struct): Properties => struct?.toJavaScript() ?? {};
  const kindOf = (request): Kind | undefined => kinds[request.getType().split(":").at(-1)];
  const note = (verb: string, request) => kindOf(request) && changes.push(`${verb} ${request.getName()}`);
  const computed = (request, valueOf: (key: string) => unknown) =>
    Object.fromEntries((kindOf(request)?.computed ?? []).map((key) => [key, valueOf(key)]));

  const handlers = {
    attach: () => new Empty(),
    cancel: () => new Empty(),
    getPluginInfo: () => new PluginInfo(),
    configure: () => new provider.ConfigureResponse().setSupportspreview(true),
    check: (request) => new provider.CheckResponse().setInputs(request.getNews()),
    diff(request) {
      const paths = differences(read(request.getOldInputs()), read(request.getNews())).map(([path]) => path);
      const { DIFF_SOME, DIFF_NONE } = provider.DiffResponse.DiffChanges;
      return new provider.DiffResponse()
        .setChanges(paths.length > 0 ? DIFF_SOME : DIFF_NONE)
        .setReplacesList(paths.filter((path) => kindOf(request)?.replacedBy?.includes(path)));
    },
    async create(request) {
      const inputs = read(request.getProperties());
      const respond = (more?: object) =>
        new provider.CreateResponse().setProperties(Struct.fromJavaScript({ ...inputs, ...more }));
      if (request.getPreview()) return respond(computed(request, () => UNKNOWN));
      const id = String(++lastId);
      note("create", request);
      return respond(await kindOf(request)?.create(inputs, id)).setId(id);
    },
    update(request) {
      if (!request.getPreview()) note("update", request);
      const kept = computed(request, (key) => read(request.getOlds())[key]);
      return new provider.UpdateResponse().setProperties(
        Struct.fromJavaScript({ ...read(request.getNews()), ...kept }),
      );
    },
    async delete(request) {
      note("delete", request);
      await kindOf(request)?.delete?.(read(request.getProperties()));
      return new Empty();
    },
  };

  const server = new grpc.Server();
  server.addService(ResourceProviderService as grpc.ServiceDefinition, unaryHandlers(handlers));
  const port = await new Promise<number>((done, fail) =>
    server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (error, bound) =>
      error ? fail(error) : done(bound),
    ),
  );
  onTestFinished(() => server.forceShutdown());
  return {
    env: { PULUMI_DEBUG_PROVIDERS: `${name}:${port}` },
    /** Since the last call, as sorted lines such as `create w-1`. */
    changes: () => changes.splice(0).sort(),
  };
}
