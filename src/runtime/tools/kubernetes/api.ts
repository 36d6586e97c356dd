import { Agent, request } from "node:https";
import { text } from "node:stream/consumers";
import { createSecureContext } from "node:tls";
import { parse } from "yaml";
import { messageOf, TalosStackError } from "../../support/errors";
import { isRecord, tryParseJson } from "../../support/json";
import { NotYet } from "../../support/wait";
import { fromBase64, privateKeyPem } from "../../talos/pki/certificate";
import type { ClientCredentials } from "../../talos/pki/credentials";

export interface Reply<T> {
  readonly status: number;
  readonly data?: T;
  readonly message: string;
}

interface Page<T> {
  readonly items?: T[];
  readonly metadata?: { readonly continue?: string };
}

interface KubeconfigAccess {
  clusters?: { cluster: Record<string, string> }[];
  users?: { user: Record<string, string> }[];
}

const TIMEOUT_MS = 15_000;
/** Each page of a long list then comes within the timeout. */
const PAGE_SIZE = 500;

/** The few calls of the Kubernetes API that gates and drains need, so that operators need no kubectl. */
export class KubernetesApi {
  private agent?: Agent;

  constructor(
    readonly server: string,
    private readonly credentials: ClientCredentials,
  ) {}

  static fromKubeconfig(kubeconfig: string): KubernetesApi {
    const { clusters, users } = (parse(kubeconfig, { prettyErrors: false }) ?? {}) as KubeconfigAccess;
    const { server, "certificate-authority-data": ca } = clusters?.[0]?.cluster ?? {};
    const { "client-certificate-data": crt, "client-key-data": key } = users?.[0]?.user ?? {};
    if (!server || !ca || !crt || !key)
      throw new TalosStackError("The kubeconfig lacks a server or a client certificate.");
    return new KubernetesApi(server, { ca, crt, key });
  }

  /** Throws `NotYet` when the server cannot be reached. */
  call<T>(method: string, path: string, body?: object): Promise<Reply<T>> {
    const { ca, crt, key } = this.credentials;
    // It keeps no connection open, because the address may pass to another API server between two calls.
    this.agent ??= new Agent({
      secureContext: createSecureContext({ ca: fromBase64(ca), cert: fromBase64(crt), key: privateKeyPem(key) }),
    });
    const options = {
      method,
      agent: this.agent,
      signal: AbortSignal.timeout(TIMEOUT_MS),
      headers: { "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json" },
    };
    return new Promise<Reply<T>>((resolve, reject) => {
      const sent = request(new URL(path, this.server), options, (response) => {
        text(response).then((answer) => resolve(toReply(response.statusCode ?? 0, answer)), reject);
      });
      sent.on("error", reject).end(body && JSON.stringify(body));
    }).catch((error: NodeJS.ErrnoException) => {
      throw new NotYet(
        `${this.server}: ${error.name === "AbortError" ? "no answer" : messageOf(error) || error.code}`,
        { cause: error },
      );
    });
  }

  /** Undefined when there is no such object. Throws `NotYet` for any other failure. */
  async send<T>(method: string, path: string, body?: object): Promise<T | undefined> {
    const { status, data, message } = await this.call<T>(method, path, body);
    // A proxy in front of the API server can answer 404 too, and that says nothing about the object.
    if (status === 404 && isRecord(data) && data.reason === "NotFound") return undefined;
    if (status >= 300 || !isRecord(data)) throw new NotYet(`${method} ${path} gave ${status}: ${message}`);
    return data;
  }

  /** Throws `NotYet` for anything but a list, so that a failure never passes for an empty one. */
  async list<T>(path: string): Promise<T[]> {
    const first = `${path}${path.includes("?") ? "&" : "?"}limit=${PAGE_SIZE}`;
    const all: T[] = [];
    for (let next: string | undefined = first; next;) {
      const page: Page<T> | undefined = await this.send<Page<T>>("GET", next);
      if (!Array.isArray(page?.items)) throw new NotYet(`GET ${path} gave no list`);
      all.push(...page.items);
      next = page.metadata?.continue && `${first}&continue=${encodeURIComponent(page.metadata.continue)}`;
    }
    return all;
  }

  async requireReady(): Promise<void> {
    const { status, message } = await this.call("GET", "/readyz");
    if (status !== 200) throw new NotYet(`${this.server}/readyz gave ${status}: ${message}`);
  }
}

function toReply<T>(status: number, answer: string): Reply<T> {
  const data = tryParseJson(answer);
  // /readyz lists every check, and marks the failing ones.
  const failing = answer.match(/^\[-\].*/gm)?.join("; ");
  const message = isRecord(data) && typeof data.message === "string" ? data.message : (failing ?? answer).slice(0, 300);
  return { status, data: data as T | undefined, message };
}
