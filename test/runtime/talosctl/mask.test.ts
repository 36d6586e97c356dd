import { generateKeyPairSync } from "node:crypto";
import fc from "fast-check";
import { expect, it } from "vitest";
import { parse, parseAllDocuments, stringify } from "yaml";
import { Masker, withholdQuotedConfig } from "../../../src/runtime/talos/mask";

const pem = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({
  type: "sec1",
  format: "pem",
}) as string;
const lines = pem.split("\n").filter((line) => line && !line.startsWith("-"));

it("hides any choice of lines from a key that it knows only as base64", () => {
  const masker = new Masker().addData({ ca: { key: Buffer.from(pem).toString("base64") } });
  fc.assert(
    fc.property(fc.subarray(lines, { minLength: 1 }), fc.constantFrom("", "+    ", "- "), (some, prefix) => {
      expect(masker.mask(some.map((line) => prefix + line).join("\n"))).toBe(
        some.map(() => `${prefix}[secret]`).join("\n"),
      );
    }),
    { seed: 1, numRuns: 30 },
  );
});

it("hides keys that it never learnt, and leaves ids and paths readable", () => {
  const { mask } = new Masker();
  expect(mask(`a ${pem}b`)).toBe("a [secret]\nb");
  expect(mask(`key: ${Buffer.from(pem).toString("base64")}`)).toBe("key: [secret]");
  expect(mask("https://me:hunter2@proxy.example/?jointoken=abc")).toBe(
    "https://me:[secret]@proxy.example/?jointoken=[secret]",
  );
  const image = `factory.example/metal-installer/${"ab12".repeat(16)}:v1.12.6`;
  expect(mask(image)).toBe(image);
});

const CREDENTIALS = `machine:
  env: { PROXY: marker-1 }
  registries: { config: { r.example: { auth: { username: reader, password: marker-2 } } } }
  network: { interfaces: [{ wireguard: { privateKey: marker-3 } }] }
  systemDiskEncryption: { state: { keys: [{ static: { passphrase: marker-4 } }] } }
  files: [{ content: marker-5, path: /var/a }]
cluster:
  inlineManifests:
    - name: login
      contents: |
        kind: Secret
        data:
          a: ${btoa("marker-6")}
        stringData:
          b: marker-7
---
kind: ExtensionServiceConfig
environment: [AUTHKEY=marker-8]
`;

it("learns the config fields that hold credentials", () => {
  const masker = new Masker().addYaml(CREDENTIALS);
  expect(masker.mask("marker-1 marker-2 marker-3 marker-4 marker-5 marker-6 marker-7 marker-8 reader")).toBe(
    `${"[secret] ".repeat(8)}reader`,
  );
  const shown = masker.maskConfig(CREDENTIALS);
  expect(shown).not.toMatch(new RegExp(`marker|${btoa("marker-6")}`));
  expect(shown).toMatch(/path: \/var\/a[^]*kind: Secret[^]*---\nkind: ExtensionServiceConfig/);
});

it("leaves a taint's key and booleans readable", () => {
  const config = "taints: { registerWithTaints: [{ key: dedicated }] }\nenv: { DEBUG: 'true' }\nenabled: true\n";
  expect(new Masker().addYaml(config).maskConfig(config)).toMatch(
    /key: dedicated[^]*DEBUG: "\[secret\]"[^]*enabled: true/,
  );
});

it("learns every value of a secret patch, even a broken one", () => {
  const { mask } = new Masker().addYaml("machine:\n  nodeLabels: { site: marker-9, pin: 12345\n", true);
  expect(mask("nodeLabels marker-9 12345")).toBe("nodeLabels [secret] [secret]");
});

it("withholds diffs and the values in decoding errors", () => {
  expect(withholdQuotedConfig("not in immediate mode\ndiff:\n-  password: old")).toBe(
    "not in immediate mode\n[config diff withheld]",
  );
  expect(withholdQuotedConfig("cannot unmarshal !!str `hunter2...` into int")).toBe("cannot unmarshal !!str into int");
  expect(withholdQuotedConfig("unknown keys found during decoding:\nmachine:\n    pasword: hunter2\n")).toBe(
    "unknown keys found during decoding:\nmachine:\n    pasword:",
  );
});

const MANIFEST = String.raw`kind: Secret
metadata:
  name: visible
  labels: { shared: &shared marker-0 }
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: '{"data":{"a":"marker-1"}}'
stringData:
  quoted: 'marker-2''s'
  escaped: "marker\x2d3\tx"
  folded: >-
    marker-4 and
    marker-5
  plain: marker-6
    marker-7
  pin: 919
  alias: *shared
type: Opaque
`;
const SCATTERED = {
  cluster: {
    inlineManifests: [{ contents: MANIFEST }, { contents: "kind: Secret\n  stringData: { a: marker-8" }],
    extraManifests: [
      "https://marker-9@a.example/visible.yaml",
      "https://marker-10:x-oauth-basic@a.example/",
      "https://me:p@marker-11@a.example/",
      "https://a.example/?sv=visible&sig=marker-12",
      "https://a.example/?X-Amz-Signature=marker-13",
    ],
  },
  machine: {
    install: { extraKernelArgs: ["talos.auth.client_secret=marker-14", "talos.environment=A=marker-15"] },
    pods: [
      { args: ["--token", "marker-16", "--password=two marker-17", "--api-key", "919", "--tls-key-file=/visible"] },
      { command: ["sh", "-c", "run --token marker-18 DB_PASSWORD='a marker-19' -H 'Authorization: Bearer marker-20'"] },
      { httpHeaders: [{ name: "Authorization", value: "marker-21" }] },
    ],
  },
};

it("hides credentials by their place in the parsed document, though it never learnt them", () => {
  const shown = new Masker().maskConfig(`${stringify(SCATTERED)}---\nkind: EtcFileConfig\ncontents: marker-22\n`);
  expect(shown).not.toMatch(/marker|919/);
  expect(shown.match(/visible/g)).toHaveLength(4);
  const { contents } = parseAllDocuments(shown)[0].toJS().cluster.inlineManifests[0];
  expect(parse(contents)).toMatchObject({ stringData: { folded: "[secret]", pin: "[secret]" }, type: "Opaque" });
});

it("hides a Secret's data in every style of scalar", () => {
  const style = fc.constantFrom("PLAIN", "QUOTE_SINGLE", "QUOTE_DOUBLE", "BLOCK_FOLDED", "BLOCK_LITERAL");
  const secret = fc.string({ unit: fc.constantFrom(..."ZZZ '\"\\\n\t:#"), minLength: 1, maxLength: 60 });
  fc.assert(
    fc.property(secret, style, (text, defaultStringType) => {
      const options = { defaultStringType, defaultKeyType: "PLAIN", lineWidth: 20, minContentWidth: 5 } as const;
      const manifest = stringify({ stringData: { a: `Z${text}` }, kind: "Secret" }, options);
      const shown = new Masker().maskValue(manifest, ["KubeInlineManifestConfig/a", "manifest"]);
      expect(parse(shown)).toEqual({ stringData: { a: "[secret]" }, kind: "Secret" });
    }),
    { seed: 1, numRuns: 100 },
  );
});

it("learns the credentials in arguments and URLs, for errors that quote them alone", () => {
  const { mask } = new Masker().addYaml(stringify(SCATTERED));
  expect(mask("marker-12 marker-14 marker-16 marker-18 visible")).toBe(`${"[secret] ".repeat(4)}visible`);
  const prose = "ssh://git@a.example/a needs the --token flag, and token=true";
  expect(mask(prose)).toBe(prose);
});

it("leaves a word in messages that is also a variable's value, and hides it where it is quoted as one", () => {
  const patch = `machine: { env: { LOG_LEVEL: error, MODE: upgrade, DB_PASSWORD: sunshine, ID: k3yZ9q } }
---
{ kind: ExtensionServiceConfig, environment: [LEVEL=warning, TOKEN=moonshine] }`;
  const prose = "rpc error: the upgrade ended with a warning";
  const masker = new Masker().addYaml(patch);
  expect(masker.mask(prose)).toBe(prose);
  expect(masker.mask('MODE=upgrade, "upgrade", sunshine moonshine k3yZ9q\n  MODE: upgrade')).not.toMatch(
    /upgrade|shine|k3y/,
  );
  expect(masker.maskConfig(patch)).not.toMatch(/error|upgrade|warning/);
  expect(new Masker().addYaml(patch, true).mask(prose)).toBe("rpc error: the [secret] ended with a warning");
});
