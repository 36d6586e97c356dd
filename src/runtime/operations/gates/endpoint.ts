// Does the endpoint that a config moves to lead to this cluster? A node that takes a dead one looks well for a while.
import { lookup } from "node:dns/promises";
import { hostOfUrl, joinHostPort } from "../../support/hosts";
import { NotYet } from "../../support/wait";
import { vipsOf } from "../../talos/links";
import { describePresence, probe } from "../../tools/talosctl/probe";
import type { ConfigTransition } from "../apply-config";
import { howToConfirm, unwellPhrase } from "../change";
import type { Turn } from "../phases/turn";
import { answerOrRefuse } from "./answer";

const PATIENCE_MS = 30_000;

export async function requireNewEndpoint(turn: Turn, { running, wanted }: ConfigTransition): Promise<void> {
  const { cluster, client, policy } = turn;
  const [endpoint, ca] = [wanted.textOf("endpoint"), wanted.authorities.Kubernetes];
  if (!endpoint || !ca || endpoint === running.textOf("endpoint") || turn.isVouchedUnwell) return;
  // If Kubernetes cannot be reached from here anyway, a silent endpoint says nothing.
  if (!(await turn.isFounded()) || !(await turn.usesKubernetes())) return;
  const host = hostOfUrl(endpoint);
  const addresses = (await lookup(host, { all: true }).catch(() => [])).map(({ address }) => address);
  const declares = (config: typeof wanted) => vipsOf(config).some(({ address }) => addresses.includes(address));
  // The endpoint is a VIP that this config adds, so it cannot answer yet.
  if (declares(wanted) && !declares(running)) return;
  const refusal =
    `Nothing was sent to ${client.label}. Have that endpoint lead to the control planes first. If only this change ` +
    `can make it answer, ${howToConfirm(policy.plan, unwellPhrase(client.route.name))}.`;
  const timeout = Math.min(PATIENCE_MS, cluster.options.timeouts.health);
  await answerOrRefuse(cluster, { what: `the new endpoint ${endpoint}`, timeout, refusal }, async () => {
    // By the CA alone, since the certificate gets the new name only with the config.
    const presence = await probe(joinHostPort(host, Number(new URL(endpoint).port || 443)), ca);
    if (presence.state !== "ours") throw new NotYet(describePresence(presence));
  });
}
