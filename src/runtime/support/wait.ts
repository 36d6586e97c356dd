import { setTimeout as sleep } from "node:timers/promises";
import { TalosStackError } from "./errors";

/** Thrown by an attempt that may succeed later. The message is what a timeout reports. */
export class NotYet extends TalosStackError {}

export class WaitTimeout extends TalosStackError {}

export interface WaitOptions {
  /** Completes "waiting for ...", and names the node. */
  readonly what: string;
  readonly timeoutMs: number;
  readonly longestPauseMs?: number;
  /** Hears each new reason once, so that the real error shows early and is not repeated. */
  readonly onProgress?: (message: string) => void;
  /** Has `onProgress` hear a reason again after this long, with its present figures. */
  readonly repeatMs?: number;
}

/** Repeats an attempt until it returns. Any error but `NotYet` ends the wait at once. */
export async function waitFor<T>(options: WaitOptions, attempt: () => Promise<T>): Promise<T> {
  const { what, timeoutMs, onProgress, longestPauseMs = 3000, repeatMs = Infinity } = options;
  const deadline = Date.now() + timeoutMs;
  const reported = new Map<string, number>();
  for (let pause = 100; ; pause = Math.min(pause * 1.5, longestPauseMs)) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof NotYet)) throw error;
      if (Date.now() >= deadline) {
        throw new WaitTimeout(`Gave up after ${formatDuration(timeoutMs)} of waiting for ${what}: ${error.message}`, {
          cause: error,
        });
      }
      // Source ports and the like would make every attempt look new.
      const reason = error.message.replace(/\d+/g, "");
      if (Date.now() - (reported.get(reason) ?? -Infinity) >= repeatMs) {
        onProgress?.(`waiting for ${what}: ${error.message}`);
        reported.set(reason, Date.now());
      }
    }
    await sleep(Math.max(0, Math.min(pause, deadline - Date.now())));
  }
}

const UNITS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** Milliseconds for a Go duration such as `1h30m`, or undefined when the text is none. */
export function parseDuration(text: string): number | undefined {
  const part = /(\d+(?:\.\d+)?)(ns|us|µs|ms|s|m|h)/g;
  if (text === "" || text.replace(part, "") !== "") return undefined;
  return [...text.matchAll(part)].reduce((total, [, amount, unit]) => total + Number(amount) * UNITS[unit!]!, 0);
}

export function formatDuration(ms: number): string {
  return ms >= 60_000 && ms % 60_000 === 0 ? `${ms / 60_000}m` : `${Math.ceil(ms / 1000)}s`;
}
