import type { Problem } from "../support/errors";

/** An act that usually breaks a cluster, and that someone who knows better may still want. */
export interface RefusableAct extends Problem {
  /** Names the act with its subject and its new value, so that it permits no later act: `remove cp-2`. */
  readonly phrase: string;
}

const plain = (phrase: string) => phrase.trim().replace(/\s+/g, " ").toLowerCase();

/** The phrases that have let something through, for each list. */
const used = new WeakMap<readonly string[], Set<string>>();
/** These are asked for while the files are read, before the spec and its list exist. */
const OF_FILES = /^(apply|ignore|literal) /;
const usedByFiles = new Set<string>();
/** The resource that needs this one may come after the plan. */
const OF_RESOURCES = "update user data of ";

export const userDataPhrase = (resource: string): string => OF_RESOURCES + resource;

export function isConfirmed(confirm: readonly string[] | undefined, phrase: string): boolean {
  const wanted = plain(phrase);
  if (!confirm?.some((given) => plain(given) === wanted)) return false;
  used.set(confirm, (used.get(confirm) ?? new Set<string>()).add(wanted));
  if (OF_FILES.test(wanted)) usedByFiles.add(wanted);
  return true;
}

/** Those of this very list that no check has asked for so far. */
export function unusedPhrases(confirm: readonly string[]): string[] {
  const isUsed = (phrase: string) =>
    used.get(confirm)?.has(phrase) === true || usedByFiles.has(phrase) || phrase.startsWith(OF_RESOURCES);
  return confirm.filter((phrase) => !isUsed(plain(phrase)));
}

/** No problem if `confirm` lists the act's phrase. Otherwise one, which ends with the phrase and where to put it. */
export function unlessConfirmed(
  confirm: readonly string[] | undefined,
  { phrase, ...problem }: RefusableAct,
  place = "the spec",
): Problem[] {
  return unlessAllConfirmed(confirm, [phrase], problem, place);
}

/** The same for one problem that stands for several acts. */
export function unlessAllConfirmed(
  confirm: readonly string[] | undefined,
  phrases: readonly string[],
  problem: Problem,
  place = "the spec",
): Problem[] {
  const missing = phrases.filter((phrase) => !isConfirmed(confirm, phrase)).map((phrase) => JSON.stringify(phrase));
  if (missing.length === 0) return [];
  return [{ ...problem, fix: `${problem.fix} If you mean it, add ${missing.join(", ")} to confirm in ${place}.` }];
}
