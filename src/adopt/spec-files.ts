// Lays a derived project out as files, and names in its spec those that do not apply by themselves.
import { parseDocument } from "yaml";
import type { ProjectFile } from "../project/plan";
import { mapLimited } from "../runtime/support/concurrency";
import type { DerivedProject } from "./derive-project";
import { credentialsIn } from "./keep/credentials";
import type { OwnPatch } from "./keep/own-patches";
import type { Sealing, Secretive } from "./sealing";

export interface SpecFiles {
  readonly specText: string;
  readonly files: readonly ProjectFile[];
  readonly notes: readonly string[];
}

/** With `ownFolder`, the derived patches go there, since patches/ itself is for every stack of a project. */
export async function layOut(
  { specText, patches, kept }: DerivedProject,
  sealing: Sealing,
  ownFolder?: string,
): Promise<SpecFiles> {
  const document = parseDocument(specText);
  const lists = new Map<string, string[]>();
  const list = (folder: string, path: string) => lists.set(folder, [...new Set(lists.get(folder)).add(path)]);
  const written: Secretive[] = patches.map(({ folder, name, ...content }) => {
    if (ownFolder) list(folder, `${ownFolder}/${folder}`);
    return { path: `${ownFolder ?? "patches"}/${folder}/${name}`, ...content };
  });

  const copied: ProjectFile[] = [];
  const paths = new Map<OwnPatch, string>();
  const place = (patch: OwnPatch) => {
    const { text, isTemplate, wasEncrypted, isInPlace } = patch;
    if (isInPlace) return patch.path;
    const copy = wasEncrypted?.isCurrent ? wasEncrypted.text : undefined;
    const credentials = wasEncrypted ? [`what ${patch.label} held`] : credentialsIn(text, isTemplate).paths;
    // Encryption may change a file's ending.
    const final = (path: string) => (copy ? path : sealing.pathOf({ path, text, credentials }));
    const taken = [...written.map((file) => sealing.pathOf(file)), ...copied.map((file) => file.path)];
    let { path } = patch;
    while (taken.includes(final(path))) path = path.replace(/[^/]+$/, "other/$&");
    if (copy) copied.push({ path, content: copy });
    else written.push({ path, text, credentials });
    return final(path);
  };
  for (const [folder, own] of kept?.lists ?? []) {
    for (const patch of own) {
      if (!paths.has(patch)) paths.set(patch, place(patch));
      list(folder, paths.get(patch)!);
    }
  }
  const comments = new Map([...paths].map(([{ comment }, path]) => [path, comment]));
  const entryOf = (path: string) => Object.assign(document.createNode(path), { commentBefore: comments.get(path) });
  for (const [folder, entries] of lists) {
    const [kind, name] = folder.split("/");
    document.setIn(
      name === undefined ? ["patches", kind] : [`${kind}s`, name, "patches"],
      document.createNode(entries.map(entryOf)),
    );
  }

  for (const node of new Set(kept?.variables.map((entry) => entry.node))) {
    const entries = kept!.variables
      .filter((entry) => entry.node === node)
      .map(({ text, secrets }) => {
        if (secrets.length === 0) return parseDocument(text).contents;
        written.push({ path: node ? `vars/${node}.yaml` : "vars.yaml", text, credentials: secrets });
        return sealing.pathOf(written.at(-1)!);
      });
    const value = entries.length === 1 ? entries[0] : document.createNode(entries);
    document.setIn(node ? ["nodes", node, "vars"] : ["vars"], value);
  }

  sealing.announce(written);
  const files = await mapLimited(written, 2, async (file) => ({
    path: sealing.pathOf(file),
    content: await sealing.contentOf(file),
  }));
  const holders = written.filter(({ credentials }) => credentials.length > 0);
  const unusual = "Read patches/ before you commit it: a credential under an unusual key is not recognised.";
  return {
    specText: document.toString({ lineWidth: 0 }),
    files: [...files, ...copied],
    notes: [...holders.map((file) => sealing.noteOn(file)), ...(written.length > holders.length ? [unusual] : [])],
  };
}
