// Sizes as talosctl prints them, in powers of 1,000.
const UNITS = ["B", "kB", "MB", "GB", "TB"];

/** Of a text such as `2.1 GB`. */
export const parseBytes = (text: string): number =>
  Math.round(parseFloat(text) * 1000 ** UNITS.indexOf(text.split(" ")[1]!));

export function formatBytes(bytes: number): string {
  const power = Math.max(0, Math.min(UNITS.length - 1, Math.floor(Math.log10(bytes) / 3)));
  const value = bytes / 1000 ** power;
  return `${value.toFixed(value < 10 && power > 0 ? 1 : 0)} ${UNITS[power]}`;
}
