import type { Input } from "@pulumi/pulumi";

/** The same fields, each of which may also be a promise or an Output. */
export type InputsOf<T> = { [K in keyof T]: Input<T[K]> };
