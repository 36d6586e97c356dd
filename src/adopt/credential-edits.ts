// Which of a node's settings stay out of plain files. Nobody has chosen to commit them, so doubt means encryption.
import { textsIn } from "../runtime/support/json";
import { isCredentialPath } from "../runtime/talos/credential-places";
import { changesBetween } from "../runtime/talos/machine-config";
import { Masker } from "../runtime/talos/mask";
import { placesOf, touches } from "../runtime/talos/setting-places";
import { type Edit, settingPatch } from "./config-edits";

/** They describe other programs, which can take a credential under any name or none. */
const PROGRAMS = placesOf("inlineManifests", "staticPods", "containers", "credentialProviders", "runtimeSpec");

/** Talos passes these on without knowing their keys, or they are URLs, whose path can be the credential. */
const FREE_TEXT = placesOf(
  ...(["nodeAnnotations", "installKernelArgs", "kernelModules", "udevRules", "kubeletConfig"] as const),
  ...(["externalManifests", "cniManifests", "cloudProviderManifests", "registryMirrors"] as const),
  ...(["logging", "events", "networkProbes", "sideroLink", "discovery"] as const),
);

/** Such as githubusercontent, imageGCHighThresholdPercent or sha256, or else a size in bytes. */
const ORDINARY_WORD = /^(?:[a-z]{0,20}(?:[A-Z]{1,6}[a-z]{2,20}){0,8}\d{0,4}|[A-Z]{1,20}\d?|\d{1,13})$/;
/** Fewer are as likely a device's name or a speed, such as 115200n8. */
const ODD_CHARACTERS = 10;
/** A UUID, or twelve characters with both cases and a digit. By chance, these can fall into pieces that pass for words. */
const TOKEN = /[\da-f]{8}(?:-[\da-f]{4}){3}|^(?=.*[a-z])(?=.*[A-Z])(?=.*\d).{12}/;

/** A token in base64 is broken up by signs, so its pieces count together. */
function looksRandom(text: string): boolean {
  const oddPartOf = (run: string) => run.split(/[_+/-]/).filter((word) => !ORDINARY_WORD.test(word));
  const runs = text.match(/[\w+/-]+/g) ?? [];
  return runs.some((run) => TOKEN.test(run) || oddPartOf(run).join("").length >= ODD_CHARACTERS);
}

export function mayHoldCredential(edit: Edit): boolean {
  if (edit.value === undefined) return false;
  const text = settingPatch([edit]);
  // Whatever would be masked in a log is kept out of plain files too.
  if (isCredentialPath(edit.path) || new Masker().addYaml(text).mask(text) !== text) return true;
  return changesBetween(undefined, edit.value).some(({ path, after }) => {
    const isIn = (places: typeof PROGRAMS) => places.some((place) => touches([...edit.path, ...path], place));
    return isIn(PROGRAMS) || (isIn(FREE_TEXT) && textsIn(after).some(looksRandom));
  });
}
