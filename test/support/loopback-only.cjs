// `plan --live` asks the spec's Image Factory, which in most tests is the default one. No test may reach that.
if (globalThis.process.argv.includes("--live")) {
  const { fetch, URL } = globalThis;
  globalThis.fetch = (url, options) =>
    new URL(url).hostname.startsWith("127.")
      ? fetch(url, options)
      : Promise.reject(new Error("tests stay on loopback"));
}
