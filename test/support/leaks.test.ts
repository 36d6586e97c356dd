import { gzipSync } from "node:zlib";
import { beforeAll, expect, it } from "vitest";
import YAML from "yaml";
import { packRequest } from "../../src/runtime/formats/packed-request";
import { sharedSecrets } from "../simulator";
import { findLeaks, secretsIn } from "./leaks";

const base64 = (data: string | Buffer) => Buffer.from(data).toString("base64");
const decoded = (text: string) => Buffer.from(text, "base64");
let text: string;
let bundle;

beforeAll(async () => {
  text = await sharedSecrets();
  bundle = YAML.parse(text);
});

it("finds a planted secret in each form that it can take", () => {
  const token = bundle.trustdinfo.token;
  const pemLines = (name: string) => decoded(bundle.certs[name].key).toString().split("\n");
  const planted = {
    plain: `token: ${token}`,
    "a key as the bundle holds it": bundle.certs.os.key,
    "base64 at offset 1": base64(`a${token}`),
    "base64 at offset 2": base64(`ab${token}`),
    "a key in an encoded config": base64(`key: ${bundle.certs.k8s.key}`),
    decoded: decoded(bundle.cluster.secret),
    hex: decoded(bundle.cluster.secret).toString("hex"),
    "one line of an EC key": `+   ${pemLines("etcd")[1]}`,
    "one line of an RSA key": `+   ${pemLines("k8sserviceaccount")[30]}`,
    "a packed request, quoted": JSON.stringify(packRequest(text, "dev")),
    gzipped: gzipSync(text),
    "gzipped and encoded": `userData: ${base64(gzipSync(text))}`,
  };

  expect(findLeaks(secretsIn(text), planted)).toEqual(Object.keys(planted));
});

it("does not take certificates or the cluster's id for secrets", () => {
  const certificates = ["os", "k8s", "k8saggregator", "etcd"].map((name) => bundle.certs[name].crt);
  const harmless = [bundle.cluster.id, ...certificates, ...certificates.map((crt) => decoded(crt).toString())];

  expect(secretsIn(text)).toHaveLength(9);
  expect(findLeaks(secretsIn(text), { harmless: harmless.join("\n") })).toEqual([]);
});
