import type { Owed } from "./owed";

/** An alarm of etcd is for `defrag`, and the cordons of a shutdown are for `resume`. */
export const isForRepair = ({ kind }: Owed): boolean => kind !== "etcd-alarm" && kind !== "shutdown";
