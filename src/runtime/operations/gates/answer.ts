// A gate asks a question whose answer permits harm, so "unknown" must never pass for an answer. An attempt returns yes
// or no only when a node or Kubernetes has said so. Otherwise it throws `NotYet`, or the error of the failed call.
import { TalosStackError } from "../../support/errors";
import { WaitTimeout } from "../../support/wait";
import type { Cluster, WaitLimits } from "../cluster";

export interface Question {
  /** Completes "waiting for ...". */
  readonly what: string;
  readonly timeout: keyof WaitLimits | number;
  /** What was not done, and how to go on. */
  readonly refusal: string;
}

/** Asks again while the answer is unknown, and then refuses. */
export async function answerOrRefuse<T>(cluster: Cluster, question: Question, attempt: () => Promise<T>): Promise<T> {
  try {
    return await cluster.wait(question.what, question.timeout, attempt);
  } catch (error) {
    if (!(error instanceof WaitTimeout)) throw error;
    throw new TalosStackError(`${error.message}\n${question.refusal}`, { cause: error });
  }
}
