import type { Command } from "commander";
import { repeated } from "./program";
import { stackOption } from "./stack-option";

const actions = () => import("./bundle-actions.js");
type BundleActions = Awaited<ReturnType<typeof actions>>;

export function addBundleCommand(program: Command): void {
  const bundle = program
    .command("bundle")
    .description("carry images, charts and tools to a site with no internet access");
  const reading = (name: string, description: string) =>
    bundle
      .command(name)
      .description(description)
      .argument("[file]", "the bundle (default: airgap.bundle in the spec)")
      .option("--sha256 <digest>", "the digest that the bundle must have (default: airgap.sha256)")
      .addOption(stackOption());

  bundle
    .command("create")
    .description("collect all that the spec needs into one file")
    .argument("[file]", "where to write it (default: airgap.bundle in the spec, or site.bundle.tar)")
    .option(
      "--mirror <[registry=]host[/path]>",
      "pull one registry's images, or all, from a mirror (repeats)",
      repeated,
    )
    .option("--insecure", "allow registries without TLS, or with an unknown certificate")
    .option("--chart <path>", "add a chart, for a release with chart: bundle:NAME (repeats)", repeated)
    .option("--kubernetes-version <version>", "add the images of another Kubernetes version (repeats)", repeated)
    .option("--dry-run", "list what it would hold, and pull no image")
    .option("--json", "print the result as JSON")
    .addOption(stackOption())
    .action(async (...[file, options]: Parameters<BundleActions["createBundleFile"]>) =>
      (await actions()).createBundleFile(file, options),
    );

  reading("verify", "check every file against the manifest; exits 2 if one differs")
    .option("--json", "print the result as JSON")
    .action(async (...[file, options]: Parameters<BundleActions["verify"]>) => (await actions()).verify(file, options));

  reading("extract", "verify the bundle, then unpack its charts and binaries")
    .requiredOption("--to <dir>", "a new or empty folder")
    .action(async (...[file, options]: Parameters<BundleActions["extract"]>) =>
      (await actions()).extract(file, options),
    );

  reading("serve", "verify the bundle, then offer its images as a registry until stopped")
    .option("--listen <address:port>", "where to listen (default: the host and port of airgap.registry)")
    .option("--cert <file>", "a TLS certificate, to serve https")
    .option("--key <file>", "its key")
    .option("--work-dir <dir>", "a folder with room for the images (default: .talos-stack)")
    .action(async (...[file, options]: Parameters<BundleActions["serve"]>) => (await actions()).serve(file, options));
}
