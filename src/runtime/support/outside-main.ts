// Pulumi runs a program and its Commands in the folder of `main`, which need not lie below Pulumi.yaml. It tells only
// the program where the project is, so the program leaves a note for the Commands. A stored path would differ by checkout.
import { existsSync, readdirSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { readTextFile, writeFileAtomic, makeDirectory } from "./files";
import { findStartWith, makeIgnoredDirectory, outsideProject } from "./project";

/** With a space, which no stack's folder has. */
const NOTES = join(".talos-stack", "project folders");

/** Several projects may share one program, so there is a note for each stack. */
export function noteProjectFolder(stack: string): void {
  const project = outsideProject();
  if (project === undefined) return;
  makeIgnoredDirectory(".talos-stack");
  writeFileAtomic(join(makeDirectory(NOTES), encodeURIComponent(stack)), relative(".", project));
}

export function useNotedProjectFolder(stack: string): void {
  if (!existsSync(NOTES)) return;
  const own = encodeURIComponent(stack);
  // A stored delete has the name that the stack had then.
  const notes = existsSync(join(NOTES, own)) ? [own] : readdirSync(NOTES);
  const [folder, other] = new Set(notes.map((note) => resolve(readTextFile(join(NOTES, note)))));
  if (folder !== undefined && other === undefined && existsSync(folder)) findStartWith(() => folder);
}
