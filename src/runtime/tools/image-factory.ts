import { messageOf, TalosStackError } from "../support/errors";
import { isRecord, tryParseJson } from "../support/json";
import { NotYet, waitFor } from "../support/wait";

const PATIENCE_MS = 30_000;

/** One call of an Image Factory's API. Network errors and busy answers are tried again. */
async function call(factoryUrl: string, path: string, body?: string, timeoutMs = PATIENCE_MS): Promise<unknown> {
  if (!/^https?:\/\//.test(factoryUrl) || !URL.canParse(factoryUrl)) {
    throw new TalosStackError("The Image Factory's URL must start with https:// or http://.");
  }
  const url = new URL(`${factoryUrl.replace(/\/+$/, "")}/${path}`);
  const login = url.username && `${decodeURIComponent(url.username)}:${decodeURIComponent(url.password)}`;
  url.username = url.password = "";
  const headers = {
    ...(login && { authorization: `Basic ${Buffer.from(login).toString("base64")}` }),
    ...(body !== undefined && { "content-type": "application/yaml" }),
  };
  return waitFor({ what: `the Image Factory at ${url.origin}`, timeoutMs }, async () => {
    const request = { method: body === undefined ? "GET" : "POST", headers, body, signal: AbortSignal.timeout(60_000) };
    const [response, text] = await fetch(url, request)
      .then(async (answer) => [answer, await answer.text()] as const)
      .catch((error: Error) => {
        throw new NotYet(messageOf(error.cause ?? error), { cause: error });
      });
    if (response.ok) return tryParseJson(text);
    const reason = `${url.pathname} answered ${response.status}: ${text.trim().slice(0, 300)}`;
    if (response.status >= 500 || response.status === 429) throw new NotYet(reason);
    throw new TalosStackError(`The Image Factory at ${url.origin} refused: ${reason}`);
  });
}

const unexpected = (what: string) =>
  new TalosStackError(`The Image Factory did not answer with ${what}. Check that its URL is that of a factory.`);

/** Gives the schematic's id. A factory serves images only for schematics that it has been told. */
export async function registerSchematic(factoryUrl: string, schematic: string, timeoutMs?: number): Promise<string> {
  const answer = await call(factoryUrl, "schematics", schematic, timeoutMs);
  if (isRecord(answer) && typeof answer.id === "string" && /^[0-9a-f]{64}$/.test(answer.id)) return answer.id;
  throw unexpected("a schematic's id");
}

export async function factoryList<T>(factoryUrl: string, path: string, timeoutMs?: number): Promise<T[]> {
  const answer = await call(factoryUrl, path, undefined, timeoutMs);
  if (answer === null || Array.isArray(answer)) return (answer ?? []) as T[];
  throw unexpected("a list");
}
