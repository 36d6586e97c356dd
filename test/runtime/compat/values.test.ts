import { X509Certificate } from "node:crypto";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import YAML from "yaml";
import { applyReaders, coversArgument, replacingPaths } from "../../../src/runtime/formats/compat/arguments";
import { roleOf, withoutComments } from "../../../src/runtime/formats/compat/config-text";
import { defaultsOf, pinOf } from "../../../src/runtime/formats/compat/provider-defaults";
import { type CompatSecrets, currentClient } from "../../../src/runtime/formats/compat/renewal";
import { parseSelector } from "../../../src/runtime/talos/disk-selector";
import { completeDisk } from "../../../src/runtime/talos/disks";
import { parseFilters } from "../../../src/runtime/program/compat/disks";
import { withoutEmptyPatches } from "../../../src/runtime/spec/node-config";
import { DAY_MS, expiryOf, fromBase64, issueCertificate } from "../../../src/runtime/talos/pki/certificate";
import { parseSettings } from "../../../src/runtime/talos/settings";
import { sharedSecrets } from "../../simulator";

describe("provider defaults", () => {
  it("are the same for a release and for the Terraform provider that it wraps", () => {
    expect(defaultsOf("v0.6.1")).toMatchObject({
      contract: "v1.11",
      kubernetesVersion: "v1.34.0",
      installerImage: "ghcr.io/siderolabs/installer:v1.11.0",
    });
    expect(defaultsOf("0.9.0", "bridge")).toEqual(defaultsOf("0.6.1"));
    expect(defaultsOf("0.8.1", "bridge").contract).toBe("v1.10");
  });

  it.each(["0.9.0", "0.7.2", "0.1.0-alpha.3", "^0.6.0"])("are not guessed for %s", (version) => {
    expect(() => defaultsOf(version)).toThrow(`${version} are unknown`);
  });

  it("come from a stack's own pin, else from that for other stacks, and never from an open one", () => {
    const migrated = { prod: defaultsOf("0.5.2"), open: null, "*": defaultsOf("0.7.1") };
    const pins = parseSettings(JSON.stringify({ version: 1, migrated }), "talos-stack.json").migrated!;
    expect(["prod", "new", "constructor"].map((stack) => pinOf(pins, stack).contract)).toEqual([
      "v1.9",
      "v1.12",
      "v1.12",
    ]);
    expect(() => pinOf(pins, "open")).toThrow("migrate --stack open");
    expect(() => pinOf({ prod: pins.prod! }, "new")).toThrow("copy another stack's entry");
  });
});

describe("the client certificate", () => {
  it("is carried until its last month, and is then the same on every run and always valid for a month", async () => {
    const bundle = YAML.parse(await sharedSecrets());
    const now = Date.now();
    const client = {
      ca: bundle.certs.os.crt,
      ...issueCertificate(bundle.certs.os, { notAfter: new Date(now + 100 * DAY_MS) }),
    };
    const secrets: CompatSecrets = {
      version: 1,
      bundle,
      generatedAt: new Date(now).toISOString(),
      talosctlVersion: "none",
      client,
    };
    const on = (day: number, from = secrets) => currentClient(from, now + day * DAY_MS);
    expect(on(69)).toEqual(client);
    expect(on(71).key).not.toBe(client.key);
    expect(on(400)).toEqual(on(71));
    expect(on(410).key).not.toBe(on(71).key);
    expect(currentClient(secrets, now + 500 * DAY_MS, true)).toEqual(client);

    const authority = new X509Certificate(fromBase64(client.ca));
    const ofAnotherCa = { ...secrets, client: { ...client, ca: "other" } };
    fc.assert(
      fc.property(fc.integer({ min: 71, max: 3000 }), fc.constantFrom(secrets, ofAnotherCa), (day, from) => {
        const { crt } = on(day, from);
        const certificate = new X509Certificate(fromBase64(crt));
        expect([certificate.subject, certificate.verify(authority.publicKey)]).toEqual(["O=os:admin", true]);
        expect(Date.parse(certificate.validFrom)).toBeLessThan(now + day * DAY_MS);
        expect(expiryOf(crt).getTime()).toBeGreaterThan(now + (day + 29) * DAY_MS);
      }),
      { seed: 1, numRuns: 40 },
    );
  });
});

describe("config text", () => {
  it("loses its comments and nothing else", () => {
    const config =
      "# top\na: 1 # one\n\nb: |\n  # kept\n\n  text # kept\n# gone\nc: 'x # y' # gone\nd: e#f\n---\n# next\nk: [1, 2] # two";
    expect(withoutComments(config)).toBe("a: 1\nb: |\n  # kept\n\n  text # kept\nc: 'x # y'\nd: e#f\n---\nk: [1, 2]");
  });

  it("keeps its meaning whatever it holds", () => {
    const text = fc.string({ unit: fc.constantFrom(..."#\n :'\"-a|\t"), maxLength: 30 });
    const data = fc.dictionary(fc.constantFrom("a", "b", "c"), fc.oneof(text, fc.array(text), fc.record({ k: text })), {
      noNullPrototype: true,
    });
    fc.assert(
      fc.property(data, fc.constantFrom(0, 20), (value, lineWidth) => {
        const document = new YAML.Document(value);
        YAML.visit(document, { Scalar: (key, node) => void (key !== "key" && (node.comment = " note")) });
        const config = `# top\n${document.toString({ lineWidth })}`;
        fc.pre(YAML.parseDocument(config).errors.length === 0);
        expect(YAML.parse(withoutComments(config))).toEqual(YAML.parse(config));
      }),
      { seed: 2, numRuns: 500 },
    );
  });

  it("tells a role in YAML and in JSON, and an empty patch", () => {
    expect(
      ["machine:\n  type: init", '{"machine":{"type":"controlplane"}}', "machine:\n  type: worker"].map(roleOf),
    ).toEqual(["controlplane", "controlplane", "worker"]);
    expect(withoutEmptyPatches(["", " \n", "{}\n", "---\n# nothing\n", "a: {}"])).toEqual(["a: {}"]);
  });
});

describe("arguments of an apply", () => {
  const read = applyReaders();

  it("are refused by name", () => {
    expect(() => read.applyMode("try")).toThrow('applyMode is "try"');
    expect(() => read.timeouts({ create: "10 minutes" })).toThrow("timeouts.create");
    expect(() => read.onDestroy({ reset: "no" })).toThrow("onDestroy.reset");
    expect(() => read.node(" ")).toThrow("node is missing");
    expect(() => read.clientConfiguration({ caCertificate: "a", clientKey: "b" })).toThrow(
      "clientConfiguration.clientCertificate is missing",
    );
  });

  it("never read the text false as a request to reset", () => {
    expect(read.onDestroy({ reset: "false" })).toEqual({ reset: false, graceful: true, reboot: false });
  });

  it("are found in the paths of resource options", () => {
    expect(coversArgument(["configPatches[0]", "machineConfigurationInputWo"], "machineConfigurationInput")).toBe(true);
    expect(coversArgument(["nodes"], "node")).toBe(false);
    expect(
      replacingPaths(["node", "endpoint"], { replaceOnChanges: ["*", "other"], ignoreChanges: ["endpoint"] }),
    ).toEqual([["node"]]);
  });
});

describe("disk selection", () => {
  const disk = completeDisk({
    dev_path: "/dev/sda",
    size: 20e9,
    model: "Fast SSD",
    transport: "sata",
    symlinks: ["/dev/disk/by-id/a"],
  });

  it.each([
    ["disk.size > 10u * GB && !disk.rotational", true],
    ["disk.size >= 20u * GiB || disk.transport == 'nvme'", false],
    ['"/dev/disk/by-id/a" in disk.symlinks && !(system_disk || disk.cdrom)', true],
    ["glob('Fast*', disk.model) && disk.dev_path.startsWith('/dev/sd')", true],
    ["disk.symlinks.exists(link, link.endsWith('/b'))", false],
    ["disk.transport in ['sata', 'scsi'] && disk.serial.size() == 0", true],
  ])("reads %s", async (selector, selected) => expect((await parseSelector(selector))(disk)).toBe(selected));

  it.each([
    ["disk.sise > 1", /uses sise/],
    ["disk.constructor == 1", /uses constructor/],
    ["disk.size >", /ends too early/],
    ["disk.size", /does not give true or false/],
    ["disk.size.startsWith('1')", /wrong kind/],
    ["(true", /lacks \)/],
    ["(".repeat(5000), /longer than/],
  ])("refuses selector %#", (selector, message) =>
    expect(parseSelector(selector).then((selects) => selects(disk))).rejects.toThrow(message),
  );

  it("reads the filters of early providers", () => {
    const matches = (filters: object) => parseFilters(filters)!(disk);
    expect(
      [{ size: ">= 20GB" }, { size: "20 gb" }, { size: "<20GiB", type: "ssd", model: "*SSD" }].map(matches),
    ).toEqual([true, true, true]);
    expect([{ size: "> 20GB" }, { type: "hdd" }].map(matches)).toEqual([false, false]);
    expect(() => parseFilters({ size: "big" })).toThrow("filters.size");
  });
});
