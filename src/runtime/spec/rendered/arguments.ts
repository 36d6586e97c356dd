// Flags that keep a component from starting.
import { minorOf } from "../../support/versions";
import { COMPONENT_ARGS, flagsOf, runningComponents } from "../../talos/components";
import type { Component } from "../../talos/components";
import type { MachineConfig } from "../../talos/machine-config";
import { placesOfKey } from "../../talos/setting-places";
import type { ConfigFinding, Rendering } from "./finding";

const KUBECONFIGS = "authentication-kubeconfig authorization-kubeconfig";
/** The flags that Talos keeps to itself. Some it does only from 1.14 on, and some only in one layout. */
const DENIED: Record<Component, { flags: string; since14?: string; inDocument?: string; inField?: string }> = {
  kubelet: { flags: "bootstrap-kubeconfig kubeconfig container-runtime container-runtime-endpoint config cert-dir" },
  "kube-apiserver": {
    flags: `etcd-servers client-ca-file requestheader-client-ca-file proxy-client-cert-file proxy-client-key-file
      encryption-provider-config etcd-cafile etcd-certfile etcd-keyfile kubelet-client-certificate kubelet-client-key
      service-account-key-file service-account-signing-key-file tls-cert-file tls-private-key-file authorization-config`,
    since14: "tls-min-version",
    inDocument: "authentication-config",
  },
  "kube-controller-manager": {
    flags: `${KUBECONFIGS} cluster-signing-cert-file cluster-signing-key-file root-ca-file service-account-private-key-file`,
  },
  "kube-scheduler": { flags: `${KUBECONFIGS} kubeconfig config` },
  "kube-proxy": { flags: "", inField: "kubeconfig", inDocument: "config" },
  etcd: {
    flags: `name auto-tls peer-auto-tls data-dir listen-peer-urls listen-client-urls client-cert-auth cert-file key-file
      trusted-ca-file peer-client-cert-auth peer-cert-file peer-key-file peer-trusted-ca-file`,
    since14: "listen-client-http-urls feature-gates watch-progress-notify-interval tls-min-version",
  },
};

export function* argumentFindings({ spec, config }: Rendering): Iterable<ConfigFinding> {
  for (const component of runningComponents(config)) {
    yield* deniedFlags(config, component, minorOf(spec.talosVersion));
  }
}

function* deniedFlags(config: MachineConfig, component: Component, talos: number): Iterable<ConfigFinding> {
  const setting = COMPONENT_ARGS[component];
  const { flags, since14, inDocument, inField } = DENIED[component];
  const denied = [flags, talos >= 14 && since14, config.hasDocument(setting) ? inDocument : inField]
    .filter(Boolean)
    .join(" ")
    .split(/\s+/);
  for (const flag of Object.keys(flagsOf(config, component)).filter((name) => denied.includes(name))) {
    yield {
      paths: placesOfKey(setting, flag),
      message: `Talos sets --${flag} itself, and does not start ${component} with it in extraArgs.`,
      fix: "Remove it.",
      phrase: `accept ${component} --${flag}`,
    };
  }
}
