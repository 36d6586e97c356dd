export { differingPaths } from "./differences";
export { defaultsInState } from "./old-provider";
export { rewriteState } from "./rewrite";
export type { RewrittenState, RewriteOptions } from "./rewrite";
