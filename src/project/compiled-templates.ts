// The bundled generator has precompiled templates in the place of this module.
import Handlebars from "handlebars";
import { ownFiles, readOwnFile } from "./own-package";

export const COMPILE_OPTIONS = { noEscape: true, strict: true };

export const engine = Handlebars.create();

/** By their paths in templates/. Each is compiled when it is first used. */
export const templates: Record<string, Handlebars.TemplateDelegate> = Object.fromEntries(
  ownFiles("templates")
    .filter((path) => path.endsWith(".hbs"))
    .map((path) => [path, engine.compile(readOwnFile(`templates/${path}`), COMPILE_OPTIONS)]),
);
