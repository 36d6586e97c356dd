import type { Request, Verb } from "../formats/request";
import type { Roster } from "../formats/roster";
import type { Session } from "../operations/session";

export interface CommandContext extends Session {
  readonly verb: Verb;
  /** The Command's last stdout, where it asked for it with `addPreviousOutputInEnv`. */
  readonly previous?: string;
  /** See `packingOf`. */
  readonly packing?: string;
  /** For a delete during an update: what the running program wants. */
  readonly roster?: Roster;
}

/** Gives the Command's stdout. */
export type Handler<R extends Request = never> = (request: R, context: CommandContext) => Promise<string>;
