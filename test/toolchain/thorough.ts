/** With THOROUGH=1, tests also repeat with every seed and talosctl where these are unlikely to matter. */
export const isThorough = process.env.THOROUGH === "1";
