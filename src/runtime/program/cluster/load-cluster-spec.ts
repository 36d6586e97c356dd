import * as pulumi from "@pulumi/pulumi";
import { readSpec } from "../../spec/load";
import { sharedSpecWarnings } from "../../stack/plan/shared-spec";
import { ProblemsError } from "../../support/errors";
import { projectDirectory } from "../../support/project";
import { asRunError } from "../program";
import type { LoadedClusterSpec } from "./cluster-spec";
import { SPEC_FILE } from "./spec-inputs";

export interface LoadClusterSpecOptions {
  /** A spec file, with its patches/ beside it. By default cluster.<stack>.yaml, or else cluster.yaml. */
  file?: string;
}

/** Reads and checks the project's spec, with the files in patches/ loaded into it. A text names the file. */
export function loadClusterSpec(options: LoadClusterSpecOptions | string = {}): LoadedClusterSpec {
  const file = typeof options === "string" ? options : options.file;
  try {
    const stack = pulumi.getStack();
    const { unresolved: spec, data, problems, file: name } = readSpec({ file, stack });
    if (!spec) throw new ProblemsError(problems);
    if (!file) sharedSpecWarnings(stack, name, projectDirectory()).forEach((warning) => void pulumi.log.warn(warning));
    // Defaults stay out, so that code can still choose between keys that exclude each other.
    const written = Object.entries(spec).filter(([key]) => key in (data as object));
    return { ...Object.fromEntries(written), [SPEC_FILE]: file ?? name } as unknown as LoadedClusterSpec;
  } catch (error) {
    throw asRunError(error);
  }
}
