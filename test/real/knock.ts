// Tries each key and token of a secrets bundle at the server that would take it, as whoever holds that bundle could.
import { sign } from "node:crypto";
import { DAY_MS, fromBase64, issueCertificate, privateKeyPem } from "../../src/runtime/talos/pki/certificate";
import type { SecretsBundle } from "../../src/runtime/talos/pki/secrets-bundle";
import { succeeds } from "../support/run";
import type { Workspace } from "../support/workspace";

/** One HTTP/2 request for each entry on stdin. It runs in a process of its own, to be on the machines' network. */
const CLIENT = `
const knock = ({ url, path, tls, headers, isGrpc }) => new Promise((resolve) => {
  const session = require("node:http2").connect(url, { ...tls, rejectUnauthorized: false });
  const end = (answer) => (resolve(answer), session.destroy());
  const failed = (error) => end(/ECONNREFUSED|EHOSTUNREACH/.test(error.message) ? error.message : "no handshake");
  const grpc = isGrpc ? { ":method": "POST", "content-type": "application/grpc", te: "trailers" } : {};
  const request = session.on("error", failed).request({ ":path": path, ...grpc, ...headers }, { endStream: !isGrpc });
  const answered = (got) => got["grpc-status"] !== undefined && end("grpc " + got["grpc-status"]);
  request.on("error", failed).on("close", () => end("no handshake")).on("trailers", answered);
  request.on("response", (got) => (isGrpc ? answered(got) : end("http " + got[":status"]))).resume();
  request.setTimeout(60000, () => end("no answer"));
  if (isGrpc) request.end(Buffer.alloc(5));
});
(async () => {
  const answers = {};
  for (const [name, one] of Object.entries(JSON.parse(require("node:fs").readFileSync(0, "utf8")))) answers[name] = await knock(one);
  console.log(JSON.stringify(answers));
})();`;

/** trustd looks at the token first, and then finds that there is no request to sign. */
export const ACCEPTED = {
  "Talos CA": "grpc 0",
  "etcd CA": "grpc 0",
  "machine token": "grpc 3",
  "Kubernetes CA": "http 200",
  "aggregator CA": "http 200",
  "bootstrap token": "http 200",
  "service account key": "http 200",
};

export const REFUSED = {
  "Talos CA": "no handshake",
  "etcd CA": "no handshake",
  "machine token": "grpc 16",
  "Kubernetes CA": "http 401",
  "aggregator CA": "http 401",
  "bootstrap token": "http 401",
  "service account key": "http 401",
};

/** `uid` is that of the service account default/default, and the endpoint must be port 6443 of the control plane. */
export async function knock(workspace: Workspace, address: string, bundle: SecretsBundle, uid: string) {
  const { certs, secrets, trustdinfo } = bundle;
  const client = (authority, subject) => {
    const { crt, key } = issueCertificate(authority, { ...subject, notAfter: new Date(Date.now() + DAY_MS) });
    return { cert: fromBase64(crt), key: privateKeyPem(key) };
  };
  const grpc = (port: number, path: string, more: object) => ({
    url: `https://${address}:${port}`,
    path,
    isGrpc: true,
    ...more,
  });
  const endpoint = `https://${address}:6443`;
  // Everyone who is logged in may read this, and nobody else.
  const api = (more: object) => ({ url: endpoint, path: "/api", ...more });
  const bearer = (token: string) => api({ headers: { authorization: `Bearer ${token}` } });

  const now = Math.floor(Date.now() / 1000);
  const claims = {
    ...{
      iss: endpoint,
      aud: [endpoint],
      sub: "system:serviceaccount:default:default",
      iat: now - 600,
      exp: now + 3600,
    },
    "kubernetes.io": { namespace: "default", serviceaccount: { name: "default", uid } },
  };
  const signed = [{ alg: "RS256" }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  const signature = sign("sha256", Buffer.from(signed), privateKeyPem(certs.k8sserviceaccount.key));

  const requests = {
    "Talos CA": grpc(50000, "/machine.MachineService/Version", { tls: client(certs.os, { organization: "os:admin" }) }),
    "etcd CA": grpc(2379, "/etcdserverpb.Maintenance/Status", { tls: client(certs.etcd, { commonName: "someone" }) }),
    "machine token": grpc(50001, "/securityapi.SecurityService/Certificate", { headers: { token: trustdinfo.token } }),
    "Kubernetes CA": api({ tls: client(certs.k8s, { commonName: "someone", organization: "system:masters" }) }),
    "aggregator CA": api({
      tls: client(certs.k8saggregator, { commonName: "front-proxy-client" }),
      headers: { "x-remote-user": "someone" },
    }),
    "bootstrap token": bearer(secrets.bootstraptoken),
    "service account key": bearer(`${signed}.${signature.toString("base64url")}`),
  };
  const { stdout } = await succeeds(
    workspace.run(process.execPath, ["-e", CLIENT], { stdin: JSON.stringify(requests) }),
  );
  return JSON.parse(stdout);
}
