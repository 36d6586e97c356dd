import { randomBytes, timingSafeEqual } from "node:crypto";
import { InputError } from "../../support/errors";
import { sha256 } from "../../support/json";
import { shortStackName } from "../../support/project";
import type { Role } from "../../talos/node";
import type { TokenRecord } from "./token-file";

const LONGEST_LIFETIME_MS = 24 * 3_600_000;
/** The prefix lets secret scanners, and people, tell what it is. */
const TOKEN = /^tst_([0-9a-f]{8})_([0-9a-f]{40})$/;

export type TokenStatus = "valid" | "used" | "revoked" | "expired";

/** Nothing was changed, and the token is as usable as it was. */
export class TokenRefused extends InputError {}

export type NewToken = Pick<TokenRecord, "scope" | "creator" | "stack" | "node"> & { readonly lifetimeMs: number };

/** A bare hash will do for the record, since 160 random bits cannot be guessed. */
export function newToken({ lifetimeMs, ...rest }: NewToken, now = Date.now()): { token: string; record: TokenRecord } {
  if (!(lifetimeMs >= 1000 && lifetimeMs <= LONGEST_LIFETIME_MS)) {
    throw new InputError("A token lives from 1s to 24h. Give --ttl as a duration, such as 30m or 2h.");
  }
  const id = randomBytes(4).toString("hex");
  const token = `tst_${id}_${randomBytes(20).toString("hex")}`;
  const times = { createdAt: new Date(now).toISOString(), expiresAt: new Date(now + lifetimeMs).toISOString() };
  return { token, record: { id, sha256: sha256(token), ...rest, ...times } };
}

export function statusOf(record: TokenRecord, now = Date.now()): TokenStatus {
  if (record.usedAt) return "used";
  if (record.revokedAt) return "revoked";
  // An edited record gets no longer life than one from the command.
  const end = Math.min(Date.parse(record.expiresAt), Date.parse(record.createdAt) + LONGEST_LIFETIME_MS);
  return now < end ? "valid" : "expired";
}

export interface TokenUse {
  readonly role?: Role;
  readonly stack?: string;
}

/** The token's record, if the token may be used now and for this. */
export function requireUsable(records: readonly TokenRecord[], presented: string, use: TokenUse, now = Date.now()) {
  const token = presented.trim().toLowerCase();
  const id = TOKEN.exec(token)?.[1];
  if (!id) throw new TokenRefused("This is not a token. One starts with tst_ and has 53 characters.");
  const hash = Buffer.from(sha256(token));
  const record = records.find((known) => known.id === id && timingSafeEqual(Buffer.from(known.sha256), hash));
  if (!record)
    throw new TokenRefused("This token is not one of this project's. Make one with talos-stack token create.");
  const reason = obstacleTo(record, use, now);
  if (reason) throw new TokenRefused(`The token ${id} ${reason}. Make a new one with talos-stack token create.`);
  return record;
}

function obstacleTo(record: TokenRecord, { role, stack }: TokenUse, now: number): string | undefined {
  const status = statusOf(record, now);
  if (status === "used") return `was used at ${record.usedAt}, for the node ${record.usedBy}`;
  if (status === "revoked") return `was revoked at ${record.revokedAt}`;
  if (status === "expired") return "has expired";
  if (role && role !== record.scope) return `has the scope ${record.scope}, and cannot add a ${role}`;
  if (stack && record.stack && shortStackName(stack) !== shortStackName(record.stack)) {
    return `is for the stack ${record.stack}, not ${stack}`;
  }
  return undefined;
}
