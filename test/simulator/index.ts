export { simulate } from "./for-test";
export type { Journal } from "./journal";
export { MachineConfig } from "./machine-config";
export type { SimulatedNode } from "./node";
export {
  editConfig,
  newSecrets,
  provision,
  renderConfig,
  rotateTalosCa,
  sharedSecrets,
  talosconfigOf,
  talosctlOn,
} from "./operator";
export type { NodeFaults, NodeOptions, SimulatorOptions } from "./options";
export { type Simulator, startSimulator } from "./simulator";
export { waitUntil } from "./wait";
