import { hash } from "node:crypto";

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** JSON with sorted keys, so that the order in which an object was built never shows as a change. */
export function stableJson(value: unknown): string {
  return JSON.stringify(withSortedKeys(value));
}

/** A replacer would do, but it keeps V8 off its fast path. */
function withSortedKeys(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withSortedKeys);
  if (!isRecord(value) || typeof value.toJSON === "function") return value;
  return Object.fromEntries(
    Object.keys(value)
      .sort()
      .map((key) => [key, withSortedKeys(value[key])]),
  );
}

/** Undefined for anything that is not JSON. The parser's own message quotes the text, which may be secret. */
export function tryParseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function sha256(data: string | Uint8Array): string {
  return hash("sha256", data);
}

export function withoutUndefined<T extends object>(object: T): Partial<T> {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined)) as Partial<T>;
}

// For data that a schema has not checked: what has another shape counts as empty.
export const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
export const recordsOf = (value: unknown): Record<string, unknown>[] => listOf(value).filter(isRecord);
export const textsOf = (value: unknown): string[] => listOf(value).filter((item) => typeof item === "string");
export const mapOf = (value: unknown): Record<string, unknown> => (isRecord(value) ? value : {});

/** Every string in parsed data, at any depth. Keys are left out. */
export function textsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(textsIn) : [];
}
