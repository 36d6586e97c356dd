// What the tests and the bench's host both know.
import type { System } from "../build/system";

export const HOST = "10.5.0.1";
export const VIP = "10.5.0.10";
export const REGISTRY_PORT = 5000;
export const FACTORY_PORT = 5002;
/** Where etcd reports its health, once a config asks it to. */
export const ETCD_HEALTH_PORT = 2381;

/** A machine's number is the last part of its address. */
export const MACHINE_NUMBERS = [11, 12, 13, 14, 15, 21, 22, 23, 24, 25];
export const addressOf = (machine: number) => `10.5.0.${machine}`;
export const machineAt = (address = "") => Number(address.split(".").at(-1));
export const macOf = (machine: number) => `52:54:00:00:00:${machine}`;

export interface Site {
  /** Holds the disks, the logs and the control socket. */
  directory: string;
  /** A blank machine boots the first. */
  systems: System[];
  /** Whether kube-apiserver, the controller manager and the scheduler run in the machines or on the host. */
  controlPlane: "inside" | "outside";
  /**
   * Slower leases spare etcd. But a controller manager then outlasts a restart of the only API server, which would have
   * ended it, and takes the silence of the kubelets for their failure.
   */
  leases: "slower" | "default";
  /** A kept bench outlives the process that started it. */
  keep: boolean;
}
