import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { createServer } from "node:https";
import type { Server } from "node:https";
import { InputError, messageOf } from "../../support/errors";
import { canonicalHost, isDnsName } from "../../support/hosts";
import type { JoinRequest } from "./join";
import { parseLabels, parseRole, parseTaints } from "./node-flags";
import { RateLimit } from "./rate-limit";
import { TokenRefused } from "./tokens";

export const CONFIG_PATH = "/config";
const LARGEST_REQUEST = 8192;
const PATIENCE_MS = 30_000;

export interface EnrolmentServerOptions {
  readonly tls: { readonly cert: string; readonly key: string };
  /** For each address. */
  readonly requestsPerMinute: number;
  /** Spends the token and gives the node's config. */
  readonly enrol: (request: JoinRequest) => Promise<string>;
  /** Hears the reasons, which the other side is not told. Never a token. */
  readonly report: (line: string) => void;
}

type HttpReply = readonly [status: number, body: string, headers?: OutgoingHttpHeaders];

/** What Talos's `talos.config=` argument fetches from. The caller decides where it listens. */
export function createEnrolmentServer({ tls, requestsPerMinute, enrol, report }: EnrolmentServerOptions): Server {
  const limit = new RateLimit(requestsPerMinute);

  async function answer({ method, headers, url = "", socket }: IncomingMessage): Promise<HttpReply> {
    const address = canonicalHost(socket.remoteAddress ?? "");
    if (!limit.allows(address)) return [429, "Too many requests.\n", { "retry-after": "60" }];
    if (Number(headers["content-length"] ?? 0) > 0 || headers["transfer-encoding"]) return [413, "Send no body.\n"];
    // A HEAD, as from a link checker, must not spend a token.
    if (method !== "GET") return [405, "Use GET.\n", { allow: "GET" }];
    const [path, ...query] = url.split("?");
    if (path !== CONFIG_PATH) return [404, "Not found.\n"];
    try {
      const config = await enrol(requestOf(new URLSearchParams(query.join("?")), address));
      return [200, config, { "content-type": "application/yaml" }];
    } catch (error) {
      report(
        `refused ${address}: ${messageOf(error)
          .replace(/tst_\w{20,}/gi, "[token]")
          .replace(/[^\P{Cc}\n]/gu, "")}`,
      );
      if (error instanceof TokenRefused) return [403, "The token is refused.\n"];
      return [
        error instanceof InputError ? 400 : 500,
        "The node was not added. The enrolment server's output says why.\n",
      ];
    }
  }

  const limits = {
    maxHeaderSize: LARGEST_REQUEST,
    handshakeTimeout: PATIENCE_MS,
    headersTimeout: PATIENCE_MS,
    requestTimeout: PATIENCE_MS,
    connectionsCheckingInterval: 5000,
  };
  const server = createServer({ ...tls, ...limits, minVersion: "TLSv1.2" }, (request, response) => {
    void answer(request).then(([status, body, headers]) => {
      const always = { "content-type": "text/plain", "cache-control": "no-store", connection: "close" };
      response.writeHead(status, { ...always, "content-length": Buffer.byteLength(body), ...headers }).end(body);
    });
  });
  server.maxConnections = 512;
  return server;
}

/**
 * The address is the one that the request comes from, never one that it names: the next up hands a config to
 * whatever is in maintenance mode there, and so wipes it.
 */
function requestOf(query: URLSearchParams, address: string): JoinRequest {
  const role = query.get("role");
  // Talos leaves a variable as it is when the machine has no value for it.
  const [hostname, mac] = ["hostname", "mac"].map((key) =>
    query
      .get(key)
      ?.trim()
      .toLowerCase()
      .replace(/^\$\{.*/, ""),
  );
  const generated = `talos-${mac?.replace(/[^0-9a-f]/g, "").slice(0, 16) || address.replace(/[.:]+/g, "-").replace(/^-|-$/g, "")}`;
  return {
    token: query.get("token") ?? "",
    role: role ? parseRole(role, "role") : undefined,
    node: { labels: parseLabels(query.getAll("label")), taints: parseTaints(query.getAll("taint")) },
    defaults: { address, name: hostname && isDnsName(hostname) ? hostname : generated },
  };
}
