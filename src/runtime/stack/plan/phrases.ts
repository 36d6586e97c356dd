import { harmOfPhrase } from "../../formats/harms";
import { unusedPhrases } from "../../spec/confirm";

/**
 * The phrases that the plan cannot judge, because only a step that has asked the node knows whether they are needed.
 */
const OF_STEPS = /^(?:same machine|encryption|unwell|differences on|(?:erase|leave) data on|move) (.+?)(?: to \S+)?$/i;
/** The same for a manifest sync or a Kubernetes upgrade. */
const OF_MANIFESTS = /^\s*(prune\s+\S+\/\S+|overwrite\s+manifests)\s*$/i;

/** Names each phrase that the plan has not used. Call it after every check. `names` are those of all known nodes. */
export function phraseWarnings(confirm: readonly string[], names: readonly string[], place: string): string[] {
  const known = new Set(names.map((name) => name.toLowerCase()));
  const unused = unusedPhrases(confirm);
  return confirm.flatMap((phrase) => {
    const node = harmOfPhrase(phrase)?.node ?? OF_STEPS.exec(phrase.trim().replace(/\s+/g, " "))?.[1];
    const has = `confirm in ${place} has ${JSON.stringify(phrase)}`;
    const isUsedDowngrade = /^\s*downgrade/i.test(phrase) && !unused.includes(phrase);
    if (known.has(node?.toLowerCase() ?? "") || isUsedDowngrade || OF_MANIFESTS.test(phrase))
      return `${has}, which this update may need. Take it out after this update.`;
    return unused.includes(phrase)
      ? `${has}, which nothing in this update needs. Correct its spelling, or take it out.`
      : [];
  });
}
