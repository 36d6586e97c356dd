// How `create-talos-stack convert` asks a program what it declares. Both ways are named pipes, since they carry secrets.
import type { Spec } from "../spec/schema";
import type { StoredSecrets } from "../talos/pki/secrets-bundle";
import type { StoredCredentials } from "../talos/pki/stored-credentials";

/** Holds `ConversionPipes` as JSON. Only a preview heeds it. */
export const CONVERSION_VARIABLE = "TALOS_STACK_CONVERSION";

export interface ConversionPipes {
  /** The program reads `Carried` from it. */
  readonly carried: string;
  /** The program writes a line of `DeclaredForConversion` for each `TalosCluster` that stands for the migrated cluster. */
  readonly declared: string;
}

/** What the new entries will hold. With them the preview knows the cluster's outputs, and so all that uses them. */
export interface Carried {
  readonly secrets: StoredSecrets;
  readonly credentials: StoredCredentials;
}

export interface DeclaredForConversion {
  readonly urn: string;
  /** With the program's own values, and its patches decrypted. */
  readonly spec: Spec;
  /** The places in the spec that the preview does not know. */
  readonly unknown: readonly string[];
}
