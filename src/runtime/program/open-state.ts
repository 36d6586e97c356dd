import { setTimeout as sleep } from "node:timers/promises";
import type { OpenState } from "../stack/read";
import { messageOf, TalosStackError } from "../support/errors";
import { guardedState, qualifiedStack } from "./program";
import { perRun, readStackOutputs } from "./sdk-internals";

const ATTEMPTS = 8;

/**
 * What the stack's entries hold, decrypted. The engine is asked, since it has the key: an export would cost another
 * key derivation, and could not use a passphrase that was typed at Pulumi's prompt.
 */
export const openState = perRun(async (): Promise<OpenState> => {
  if (!(await guardedState()).some(({ custom }) => custom)) return new Map();
  for (let attempt = 1; ; attempt++) {
    try {
      return await readStackOutputs(qualifiedStack());
    } catch (error) {
      // The engine may be writing the checkpoint at this very moment.
      if (attempt < ATTEMPTS) await sleep(attempt * 100);
      else {
        const message = `The stack's state could not be read for the plan, so nothing was done. ${messageOf(error)}`;
        throw new TalosStackError(message, { cause: error });
      }
    }
  }
});
