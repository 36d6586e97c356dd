import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { InputError, messageOf } from "../../runtime/support/errors";

const MOST_FILES = 2000;

/** In topf's order: by name within each folder, and through links, with which clusters share their patches. */
export function filesBelow(root: string, isSkipped: (name: string) => boolean = () => false): string[] {
  const files: string[] = [];
  const walk = (path: string, above: readonly string[]): void => {
    if (!statSync(path).isDirectory()) files.push(path);
    else if (!above.includes(realpathSync(path))) {
      const names = readdirSync(path).filter((name) => !isSkipped(name));
      for (const name of names.sort()) walk(join(path, name), [...above, realpathSync(path)]);
    }
    if (files.length > MOST_FILES)
      throw new InputError(`${root} holds more than the limit of ${MOST_FILES} files. Name the patches' own folder.`);
  };
  try {
    if (existsSync(root)) walk(root, []);
  } catch (error) {
    if (error instanceof InputError) throw error;
    throw new InputError(`Not all of ${root} can be read: ${messageOf(error)}. Mend or remove that entry.`);
  }
  return files;
}
