import path from "node:path";
import { status } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import type { SimulatedNode } from "../node";

/* eslint-disable @typescript-eslint/no-explicit-any -- messages are shaped by the .proto files, at run time */
export type Message = Record<string, any>;

export const definitions: Message = loadSync(["machine.proto", "cluster.proto", "storage.proto", "cosi.proto"], {
  includeDirs: [path.join(__dirname, "..", "protos")],
  longs: String,
  defaults: true,
});

export const encode = (type: string, value: Message): Buffer => definitions[type].serialize(value);

const toValue = (value): Message => {
  if (Array.isArray(value)) return { list: { values: value.map(toValue) } };
  return typeof value === "object" ? { struct: toStruct(value) } : { text: `${value}` };
};

export const toStruct = (object: Message): Message => ({
  entries: Object.entries(object).map(([key, value]) => ({ key, value: toValue(value) })),
});

export const milliseconds = (duration?: Message) => duration && Number(duration.seconds) * 1000 + duration.nanos / 1e6;

const CHUNK_SIZE = 2 ** 16;

export const inChunks = (data: Buffer) =>
  Array.from({ length: Math.ceil(data.length / CHUNK_SIZE) }, (_, index) => ({
    bytes: data.subarray(index * CHUNK_SIZE, (index + 1) * CHUNK_SIZE),
  }));

export type StatusName = keyof typeof status;

export class ApiError extends Error {
  readonly code: status;
  constructor(code: StatusName, message: string) {
    super(message);
    this.code = status[code];
  }
}

export interface Method {
  /** The least role that may call it. The default is `os:admin`. */
  role?: "os:reader" | "os:operator" | "os:etcd:backup";
  inMaintenance?: boolean;
  controlPlaneOnly?: string;
  /** The first Talos minor that has it. */
  since?: number;
  /** Returns the reply, or the items of a stream. `signal` fires when the caller or the node goes away. */
  handle(node: SimulatedNode, request: Message, caller: { signal: AbortSignal; roles: string[] }): any;
}

/** Methods by the name that hooks and journals use. */
export type Methods = Record<string, Method>;
