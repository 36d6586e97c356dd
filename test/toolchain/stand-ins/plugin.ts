import * as grpc from "@grpc/grpc-js";

export const UNLIMITED = {
  "grpc.enable_channelz": 0,
  "grpc.max_receive_message_length": -1,
  "grpc.max_send_message_length": -1,
};

/** The engine's address is a plugin's last argument. */
export const engineAddress = process.argv.at(-1)!;

type Handlers = Record<string, (request: never) => unknown>;

export function unaryHandlers(handlers: Handlers): grpc.UntypedServiceImplementation {
  const unary = Object.entries(handlers).map(([name, handle]) => [
    name,
    async (call: { request: never }, reply: grpc.sendUnaryData<unknown>) => {
      try {
        reply(null, await handle(call.request));
      } catch (error) {
        reply({ code: grpc.status.UNKNOWN, details: (error as Error).message });
      }
    },
  ]);
  return Object.fromEntries(unary);
}

/** Serves a plugin: the engine reads the port from stdout. Methods without a handler answer Unimplemented. */
export function servePlugin(service: object, handlers: Handlers): void {
  const server = new grpc.Server(UNLIMITED);
  server.addService(service as grpc.ServiceDefinition, unaryHandlers(handlers));
  server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (error, port) => {
    if (error) throw error;
    console.log(port);
  });

  // The real plugins also end when the engine is gone.
  const engine = process.ppid;
  setInterval(() => process.ppid !== engine && process.exit(1), 1000);
}
