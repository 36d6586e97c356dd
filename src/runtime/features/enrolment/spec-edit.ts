import { isDeepStrictEqual } from "node:util";
import { isMap, isNode, isScalar, parseDocument, stringify } from "yaml";
import { InputError } from "../../support/errors";

const AS_TYPED = { schema: "failsafe", merge: true, logLevel: "silent" } as const;

/** A valid spec's text with one more node. In a block of nodes, it only inserts lines. */
export function withNode(text: string, name: string, node: object): string {
  const dataOf = (yaml: string) => parseDocument(yaml, AS_TYPED).toJS({ maxAliasCount: -1 }) as { nodes: object };
  const before = dataOf(text);
  const wanted = { ...before, nodes: { ...before.nodes, ...dataOf(stringify({ [name]: node })) } };
  for (const edit of [insertLines, rewrite, append]) {
    const edited = edit(text, name, node);
    if (edited && parseDocument(edited, AS_TYPED).errors.length === 0 && isDeepStrictEqual(dataOf(edited), wanted)) {
      return edited;
    }
  }
  throw new InputError(
    "The spec is written in a way that cannot be edited safely. List its nodes plainly under nodes.",
  );
}

function insertLines(text: string, name: string, node: object): string | undefined {
  const nodes = parseDocument(text, AS_TYPED).get("nodes", true);
  const last = isMap(nodes) && !nodes.flow ? nodes.items.at(-1) : undefined;
  if (!isScalar(last?.key) || !isNode(last.value)) return undefined;
  const start = text.lastIndexOf("\n", last.key.range![0]) + 1;
  const indent = last.key.range![0] - start;
  const lines = text.slice(start).split(/(?<=\n)/);
  const depthOf = (line: string) => line.search(/\S/);
  // The node ends with its last deeper line, which may be a comment. Shallower comments belong to what follows.
  const next = lines.findIndex((line, index) => index > 0 && /^ *[^#\s]/.test(line) && depthOf(line) <= indent);
  const length = lines.slice(0, next < 0 ? undefined : next).findLastIndex((line) => depthOf(line) > indent) + 1 || 1;
  const head = text.slice(0, start) + lines.slice(0, length).join("");
  const added = stringify({ [name]: node }, { indent: indent || 2, lineWidth: 0 }).replace(
    /^(?=.)/gm,
    " ".repeat(indent),
  );
  return `${head}${head.endsWith("\n") ? "" : "\n"}${added}${lines.slice(length).join("")}`;
}

/** For `nodes: { ... }`. It keeps the comments, though not every space. */
function rewrite(text: string, name: string, node: object): string | undefined {
  const document = parseDocument(text, AS_TYPED);
  const nodes = document.get("nodes", true);
  if (!isMap(nodes)) return undefined;
  nodes.set(name, document.createNode(node));
  return document.toString({ lineWidth: 0 });
}

/** For a file whose nodes are all in the one that it extends. */
function append(text: string, name: string, node: object): string {
  return `${text.trimEnd()}\n${stringify({ nodes: { [name]: node } }, { lineWidth: 0 })}`;
}

/** Text with LF line ends, with the BOM and the line ends of the file that it came from. */
export function encodedLike(original: Buffer, text: string): Buffer {
  const before = original.toString();
  const bom = before.startsWith("\uFEFF") ? "\uFEFF" : "";
  return Buffer.from(bom + (before.includes("\r\n") ? text.replaceAll("\n", "\r\n") : text));
}
