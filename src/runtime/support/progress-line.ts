/** Pulumi shows a Command's last line in one cell of its table, and cuts off what does not fit. */
const PROGRESS_COLUMNS = 120;

/** Each gives up less than the next. */
const SHORTENINGS: readonly ((line: string) => string)[] = [
  (line) =>
    line.replace(/rpc error: code = \w+ desc = |connection error: desc = |transport: (Error while dialing: )?/g, ""),
  // OpenSSL puts its reason between an error number and a place in its source.
  (line) => line.replace(/\w+:error:\w+:SSL routines:\w*:([^:]+):[^)]*/g, "$1"),
  (line) => line.replace(/\b([0-9a-f]{12})[0-9a-f]{52}\b/g, "$1…"),
  // The address after a node's name.
  (line) => line.replace(/ \([0-9a-f]*[.:][0-9a-f.:]+\)/g, ""),
];

/** One line that fits. It keeps the start, which names the node, and the end, where an error has its cause. */
export function progressLine(message: string): string {
  let line = message.replace(/\s*\n\s*/g, " ").trim();
  for (const shorten of SHORTENINGS) if (line.length > PROGRESS_COLUMNS) line = shorten(line);
  if (line.length <= PROGRESS_COLUMNS) return line;
  const tail = PROGRESS_COLUMNS / 3;
  return `${line.slice(0, PROGRESS_COLUMNS - tail - 1)}…${line.slice(-tail)}`;
}
