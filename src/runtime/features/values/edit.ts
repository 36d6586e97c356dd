import { existsSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { syntaxProblems } from "../../spec/patches";
import { InputError, ProblemsError, TalosStackError } from "../../support/errors";
import { readTextFile } from "../../support/files";
import { memoryStorage, withPrivateDirectory } from "../../support/private-files";
import { environmentForTools, runProgram } from "../../support/process";
import { AGE_FILE } from "../../tools/age/armor";
import { askPassphrase } from "../../tools/age/passphrase";
import { readEncrypted, writeEncrypted } from "./files";

const SIGNALS = ["SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP"] as const;

export interface EditOptions {
  /** A folder in memory, on a system that has no /dev/shm. */
  readonly scratch?: string;
  /** Hears what is wrong with the edited text. If it returns, the editor opens again. */
  readonly onProblems: (problems: ProblemsError) => Promise<void>;
}

/** Opens an encrypted file, or a new one, in the operator's editor. Gives whether it changed. */
export async function editEncrypted(path: string, { scratch, onProblems }: EditOptions): Promise<boolean> {
  const storage = scratch ?? requireMemoryStorage();
  if (!existsSync(storage)) throw new InputError(`--scratch ${storage} does not exist.`);
  const plain = path.replace(AGE_FILE, "");
  const isNew = !existsSync(path);
  if (isNew && existsSync(plain)) {
    throw new InputError(`${plain} is not encrypted yet. Run talos-stack values encrypt on it first.`);
  }
  if (isNew) await askPassphrase({ isNew, purpose: path });
  const before = isNew ? "" : await readEncrypted(path);
  const after = await withPrivateDirectory(async (directory) => {
    const copy = join(directory, basename(plain));
    writeFileSync(copy, before, { mode: 0o600 });
    for (;;) {
      await runEditor(copy, path);
      const text = readTextFile(copy, { label: "The edited text" });
      const problems = syntaxProblems({ source: path, text, secret: true });
      if (problems.length === 0) return text;
      await onProblems(new ProblemsError(problems));
    }
  }, storage);
  if (after === before) return false;
  await writeEncrypted(path, after, { isNew });
  return true;
}

function requireMemoryStorage(): string {
  const storage = memoryStorage();
  if (storage) return storage;
  throw new InputError(
    "An editor needs a file, and this system has no folder in memory for it. Name a RAM disk with --scratch. " +
      "On macOS, this makes /Volumes/ram: diskutil erasevolume HFS+ ram $(hdiutil attach -nomount ram://65536)",
  );
}

async function runEditor(copy: string, path: string): Promise<void> {
  const editor = process.env.VISUAL || process.env.EDITOR || "vi";
  // Vim would keep yanked text and undo history in the home folder.
  const vimFlags = /(^|\/)n?vim$/.test(editor) ? ["-n", "-i", "NONE", "-c", "set noundofile nobackup"] : [];
  // Ctrl-C belongs to the editor, and no signal may end this process while the copy exists.
  const outlast = () => {};
  SIGNALS.forEach((signal) => process.on(signal, outlast));
  try {
    // Like git, through the shell: the variable may hold arguments, as in `code --wait`.
    const args = ["-c", `${editor} "$@"`, "editor", ...vimFlags, copy];
    const { code } = await runProgram("/bin/sh", args, { interactive: true, env: environmentForTools() });
    if (code === 0) return;
    throw new TalosStackError(`The editor (${editor}) ended with ${code ?? "a signal"}, so ${path} is unchanged.`);
  } finally {
    SIGNALS.forEach((signal) => process.off(signal, outlast));
  }
}
