import path from "node:path";

const RUNTIME = path.join(import.meta.dirname, "src", "runtime");

/** A folder of the runtime imports only from itself and from those before it. */
const LAYERS = "support talos tools spec formats operations stack features steps program cli".split(" ");

/** The paths that users import belong to the program, and what a Command starts to the steps. */
const PUBLIC_PATHS = {
  program: ["machine", "cluster", "client", "imagefactory", "types", "config", "provider", "index", ""],
  steps: ["run"],
};

function layerOf(file) {
  const top = path
    .relative(RUNTIME, file)
    .split(path.sep)[0]
    .replace(/\.[jt]s$/, "");
  return LAYERS.includes(top) ? top : Object.keys(PUBLIC_PATHS).find((layer) => PUBLIC_PATHS[layer].includes(top));
}

function objection(file, specifier) {
  const own = layerOf(file);
  if (/^(projen|handlebars)\b/.test(specifier)) return "The runtime ships without the generator's packages.";
  if (specifier.startsWith("@pulumi/")) {
    if (own !== "program") return "Only program/ loads Pulumi's SDK: everything else must start quickly without it.";
    const isInternal = specifier.startsWith("@pulumi/pulumi/") && path.basename(file) !== "sdk-internals.ts";
    return isInternal ? "The SDK's internals are used only in program/sdk-internals.ts." : undefined;
  }
  if (!specifier.startsWith(".")) return undefined;
  const target = layerOf(path.resolve(path.dirname(file), specifier));
  if (!target) return "The runtime ships by itself, and imports only from its own layers.";
  if (own === "cli" && target === "program") return "cli/ must run without Pulumi's SDK, which program/ loads.";
  return LAYERS.indexOf(target) > LAYERS.indexOf(own)
    ? `${own}/ may not import from ${target}/, a later layer.`
    : undefined;
}

/** An ESLint rule. It sees type imports, re-exports and lazy imports too. */
export const layers = {
  create(context) {
    const check = (source) => {
      if (!source) return;
      const message =
        typeof source.value === "string"
          ? objection(context.filename, source.value)
          : "Write the path as a plain string, so that its layer can be checked.";
      if (message) context.report({ node: source, message });
    };
    return {
      Program(node) {
        if (!layerOf(context.filename))
          context.report({ node, message: `Put this file in a layer: ${LAYERS.join(", ")}.` });
      },
      "ImportDeclaration, ExportNamedDeclaration, ExportAllDeclaration, ImportExpression, TSImportType": (node) =>
        check(node.source),
      "CallExpression[callee.name='require']": (node) => check(node.arguments[0]),
    };
  },
};
