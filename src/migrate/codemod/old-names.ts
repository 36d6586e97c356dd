import { replacementOfGet } from "../../runtime/formats/compat/lookups";

/** Something that has members: the provider's package, a module or class of it, or a file that re-exports it. */
export interface Namespace {
  /** The provider's root, whose modules can each be imported by a path of their own. */
  readonly isRoot?: boolean;
  /** Set when only one member matters, so that a file without that word need not be searched. */
  readonly onlyMember?: RegExp;
  member(name: string): NamespaceMember | undefined;
}

export interface NamespaceMember {
  /** The names that lead from the namespace to this member in the runtime, if they are not its old name. */
  readonly rename?: readonly string[];
  readonly namespace?: Namespace;
  readonly refusal?: NameRefusal;
}

export interface NameRefusal {
  readonly message: string;
  readonly fix: string;
}

/** By module, the runtime's files. Each holds the class or the function that it is named for. */
const FILES: Readonly<Record<string, readonly string[]>> = {
  machine: ["secrets", "bootstrap", "configurationApply", "getConfiguration", "getDisks"],
  cluster: ["kubeconfig", "getKubeconfig", "getHealth"],
  client: ["getConfiguration"],
  imagefactory: ["schematic", "getUrls", "getVersions", "getExtensionsVersions", "getOverlaysVersions"],
};
const OTHER_SUBPATHS = /^(config(\/vars)?|types(\/(in|out)put)?|provider|package\.json)$/;

export const capitalise = (name: string) => name.charAt(0).toUpperCase() + name.slice(1);
const filesOf = (module: string) => (Object.hasOwn(FILES, module) ? FILES[module]! : []);

function isExportOf(module: string, name: string): boolean {
  return filesOf(module).some((file) => {
    const type = capitalise(file);
    return file.startsWith("get")
      ? [file, `${file}Output`, `${type}Args`, `${type}OutputArgs`, `${type}Result`].includes(name)
      : [type, `${type}Args`, `${type}State`].includes(name);
  });
}

/** The Terraform bridge puts the module into each name: `getClusterHealth` is `cluster.getHealth`. */
function splitFlatName(name: string): [module: string, name: string] | undefined {
  const match = /^([gG]et)?([mM]achine|[cC]luster|Client|[iI]mageFactory)([A-Z]\w*)$/.exec(name);
  return match ? [match[2]!.toLowerCase(), `${match[1] ?? ""}${match[3]}`] : undefined;
}

/** In 0.1, functions had no `get`. */
function withGet(name: string): string {
  return `${/^[a-z]/.test(name) ? "get" : "Get"}${capitalise(name)}`;
}

export interface Dialect {
  /** Whether `cluster.kubeconfig` is the function of 0.1. Its file and its types' names later went to the resource. */
  readonly kubeconfigIsFunction: boolean;
}

/** What an import path below the package becomes, and what it holds. Undefined when the runtime has no such file. */
export function resolveSubpath(old: string, dialect: Dialect): { subpath: string; namespace: Namespace } | undefined {
  const [, stem = "", ending = ""] = /^(?:\/bin(?=\/|$))?\/?(.*?)(\/?\bindex(?:\.js)?|\.js|\/)?$/.exec(old) ?? [];
  if (stem === "") return { subpath: "", namespace: rootNamespace(dialect) };
  const flat = splitFlatName(stem);
  const [module = "", file, ...deeper] = flat ?? stem.split("/");
  const at = (...path: string[]) => `/${path.join("/")}${ending === "/" ? "" : ending}`;
  if (OTHER_SUBPATHS.test(stem)) {
    const types = module === "types" ? typesNamespace(dialect) : undefined;
    return { subpath: at(stem), namespace: (file ? types?.member(file)?.namespace : types) ?? OPAQUE };
  }
  if (filesOf(module).length === 0 || deeper.length > 0) return undefined;
  const namespace = moduleNamespace(module, dialect);
  if (file === undefined) return { subpath: at(module), namespace };
  const names = [file.charAt(0).toLowerCase() + file.slice(1), withGet(file)];
  const renamed = (dialect.kubeconfigIsFunction ? names.reverse() : names).find((n) => filesOf(module).includes(n));
  return renamed === undefined ? undefined : { subpath: at(module, renamed), namespace };
}

const OPAQUE: Namespace = { member: () => undefined };

function rootNamespace(dialect: Dialect): Namespace {
  const root: Namespace = {
    isRoot: true,
    member(name) {
      if (name === "default") return { namespace: root };
      if (name === "types") return { namespace: typesNamespace(dialect) };
      if (["config", "Provider", "ProviderArgs"].includes(name)) return {};
      if (filesOf(name).length > 0) return { namespace: moduleNamespace(name, dialect) };
      const flat = splitFlatName(name);
      if (flat && isExportOf(...flat)) return { ...moduleNamespace(flat[0], dialect).member(flat[1]), rename: flat };
      return {
        refusal: {
          message: `${name} is not part of the provider's releases 0.1 to 0.8, so the runtime has nothing like it.`,
          fix: "Move to one of those releases first, or take the cluster over with create-talos-stack adopt.",
        },
      };
    },
  };
  return root;
}

function moduleNamespace(module: string, dialect: Dialect): Namespace {
  return {
    member(name) {
      const flat = splitFlatName(name);
      const candidates = [name, withGet(name), ...(flat?.[0] === module ? [flat[1]] : [])];
      if (name === "KubeconfigArgs" && dialect.kubeconfigIsFunction) candidates.shift();
      const renamed = candidates.find((candidate) => isExportOf(module, candidate));
      if (renamed === undefined) return undefined;
      return { rename: renamed === name ? undefined : [renamed], namespace: classNamespace(renamed) };
    },
  };
}

function classNamespace(name: string): Namespace {
  const refusal = {
    message: `${name}.get reads a resource through the old provider, which the runtime cannot do.`,
    fix: `${replacementOfGet(name)} Run pulumi up with that change, and then migrate.`,
  };
  return { onlyMember: /\bget\b/, member: (member) => (member === "get" ? { refusal } : undefined) };
}

function typesNamespace(dialect: Dialect): Namespace {
  const direction = (isInput: boolean): Namespace => ({
    member(name) {
      const typeName = (module: string, type: string) => newTypeName(module, type, isInput, dialect);
      const [module, type] = splitFlatName(name) ?? [];
      if (module && type) return { rename: [module.replace("factory", "Factory"), typeName(module, type)] };
      const member = (old: string) => (typeName(name, old) === old ? undefined : { rename: [typeName(name, old)] });
      return { namespace: { member } };
    },
  });
  return { member: (name) => (/^(in|out)put$/.test(name) ? { namespace: direction(name === "input") } : undefined) };
}

/** Early releases and the bridge name these types for their path below `machineSecrets`. */
const SECRETS_TYPES: Readonly<Record<string, string>> = {
  "": "MachineSecrets",
  Certs: "Certificates",
  CertsEtcd: "Certificate",
  CertsK8s: "Certificate",
  CertsK8sAggregator: "Certificate",
  CertsK8sServiceaccount: "Key",
  CertsOs: "Certificate",
  Cluster: "Cluster",
  Secrets: "KubernetesSecrets",
  Trustdinfo: "TrustdInfo",
};

function newTypeName(module: string, name: string, isInput: boolean, dialect: Dialect): string {
  if (module === "client" && name.startsWith("Configuration")) return withGet(name);
  if (module === "cluster" && name.startsWith("Kubeconfig")) {
    return dialect.kubeconfigIsFunction || name.endsWith("Args") ? withGet(name) : name;
  }
  if (module !== "machine") return name;
  const [, owner, path = "", args] = /^(Secrets|(?:Get)?Configuration)MachineSecrets(\w*?)(Args)?$/.exec(name) ?? [];
  // A resource's input types take Outputs without saying Args.
  if (owner && SECRETS_TYPES[path])
    return SECRETS_TYPES[path] + (args || (isInput && owner === "Secrets") ? "Args" : "");
  return name
    .replace(/^(Secrets|Bootstrap|ConfigurationApply)(?=ClientConfiguration$)/, "")
    .replace(/^ConfigurationApplyTimeouts$/, "Timeout")
    .replace(/^Secrets(?=(Args)?$)/, "KubernetesSecrets")
    .replace(/^Disks/, "GetDisks");
}
