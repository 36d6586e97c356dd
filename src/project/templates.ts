import { parse } from "yaml";
import { engine, templates } from "./compiled-templates";
import { MANAGED_MARKER } from "./manifest";
import { shellWord } from "../runtime/support/shell";

engine.registerHelper({
  marker: () => MANAGED_MARKER,
  json: (value: unknown) => JSON.stringify(value),
  yaml: (value: string | string[]) => (Array.isArray(value) ? `[${value.map(yamlText).join(", ")}]` : yamlText(value)),
  shell: shellWord,
  secret: (name: string) => `\${{ secrets.${name} }}`,
  variable: (name: string) => `\${${name}:-}`,
  is: (a: unknown, b: unknown) => a === b,
});

for (const [path, template] of Object.entries(templates)) {
  if (path.endsWith(".partial.hbs")) engine.registerPartial(path.replace(/\.partial\.hbs$/, ""), template);
}

/** Bare only where both YAML versions read it as this text: Pulumi and GitLab take `no` and `on` for booleans. */
function yamlText(text: string): string {
  const isBare = /^\w([\w./:-]*\w)?$/.test(text) && parse(text) === text && parse(text, { version: "1.1" }) === text;
  return isBare ? text : JSON.stringify(text);
}

/** Renders a file of templates/. Values are inserted once and as they are; helpers quote them for their format. */
export function render(template: string, values: object = {}): string {
  return templates[`${template}.hbs`]!(values);
}
