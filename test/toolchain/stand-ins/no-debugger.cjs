// Pulumi's SDK turns on V8's debugger, which then hashes every script. Only the serializing of closures needs it.
const { prototype } = globalThis.process.getBuiltinModule("node:inspector").Session;
const { post } = prototype;
prototype.post = function (method, ...rest) {
  return method === "Debugger.enable" ? rest.at(-1)(null, {}) : post.call(this, method, ...rest);
};
