import { createPrivateKey, X509Certificate } from "node:crypto";
import { beforeAll, expect, it } from "vitest";
import { parse } from "yaml";
import { DAY_MS, fromBase64, privateKeyPem } from "../../../src/runtime/talos/pki/certificate";
import {
  issueCredentials,
  offeredCredentials,
  renewalTrigger,
} from "../../../src/runtime/talos/pki/stored-credentials";
import { sharedSecrets } from "../../simulator";

const ENDPOINT = "https://192.0.2.10:6443";
let bundle;
beforeAll(async () => void (bundle = parse(await sharedSecrets())));

const certificate = (text) => new X509Certificate(fromBase64(text));

it("issues admin certificates for a year from the cluster's CAs, valid on a machine whose clock is behind", () => {
  const { talos, kubeconfig } = issueCredentials(bundle, "yes", ENDPOINT);
  const config = parse(kubeconfig, { version: "1.1" });
  expect(config.clusters[0]).toMatchObject({ name: "yes", cluster: { server: ENDPOINT } });
  for (const [leaf, authority, subject] of [
    [certificate(talos.crt), certificate(bundle.certs.os.crt), "O=os:admin"],
    [
      certificate(config.users[0].user["client-certificate-data"]),
      certificate(bundle.certs.k8s.crt),
      "O=system:masters\nCN=admin",
    ],
  ] as const) {
    expect([leaf.subject, leaf.issuer, leaf.verify(authority.publicKey)]).toEqual([subject, authority.subject, true]);
    expect(Math.round((Date.parse(leaf.validTo) - Date.now()) / DAY_MS)).toBe(365);
    expect(Date.parse(leaf.validFrom)).toBeLessThan(Date.now() - DAY_MS / 2);
  }
});

it("renews in the last 60 days, after expiry, and for another endpoint or CA, and at no other time", () => {
  const start = Date.UTC(2030, 0, 1);
  const first = renewalTrigger(bundle, "lab", ENDPOINT, undefined, start);
  const onDay = (day, secrets = bundle, endpoint = ENDPOINT) =>
    renewalTrigger(secrets, "lab", endpoint, first, start + day * DAY_MS);
  expect([0, 1, 304, 306, 400].map((day) => onDay(day) === first)).toEqual([true, true, true, false, false]);
  expect(onDay(0, bundle, "https://192.0.2.9:6443")).not.toBe(first);
  expect(onDay(0, { certs: { ...bundle.certs, os: bundle.certs.etcd } })).not.toBe(first);
});

it.each([306, 364, 400, 2000])("derives the same good credentials on day %i and on the next", async (day) => {
  const start = Date.UTC(2030, 0, 1);
  const last = renewalTrigger(bundle, "lab", ENDPOINT, undefined, start);
  const now = start + day * DAY_MS;
  const due = await offeredCredentials(bundle, "lab", ENDPOINT, last, now);
  expect(await offeredCredentials(bundle, "lab", ENDPOINT, last, now + DAY_MS)).toEqual(due);
  expect((await offeredCredentials(bundle, "lab", ENDPOINT, last, now + 305 * DAY_MS)).talos.key).not.toBe(
    due.talos.key,
  );

  const { user } = parse(due.kubeconfig).users[0];
  for (const [crt, key, authority] of [
    [due.talos.crt, due.talos.key, bundle.certs.os],
    [user["client-certificate-data"], user["client-key-data"], bundle.certs.k8s],
  ]) {
    const leaf = certificate(crt);
    expect(leaf.verify(certificate(authority.crt).publicKey)).toBe(true);
    expect(leaf.checkPrivateKey(createPrivateKey(privateKeyPem(key)))).toBe(true);
    expect(Date.parse(leaf.validFrom)).toBeLessThanOrEqual(now - DAY_MS);
    expect(Date.parse(leaf.validTo)).toBeGreaterThan(now + 60 * DAY_MS);
  }
});
