// Volumes that Talos accepts and can never make.
import { placesOf } from "../../talos/setting-places";
import { ephemeralFillsDisk, volumesOnSystemDisk } from "../../talos/volume-changes";
import type { ConfigFinding, Rendering } from "./finding";

export function* volumeFindings({ config }: Rendering): Iterable<ConfigFinding> {
  for (const { key, name, wantsWholeDisk } of volumesOnSystemDisk(config)) {
    const paths = [[key, "provisioning", "diskSelector"]];
    if (wantsWholeDisk) {
      const message = `The volume ${name} wants a whole disk, and selects the one that Talos is installed on.`;
      yield { paths, message, fix: "Select another disk, or make it a partition." };
    } else if (ephemeralFillsDisk(config)) {
      yield {
        paths,
        message: `The volume ${name} is to be on the system disk, where EPHEMERAL takes all the room first, so it would never appear.`,
        fix: "Give the VolumeConfig named EPHEMERAL a provisioning.maxSize before the node is installed, or select another disk.",
      };
    }
  }
  const installDisk = config.get("installDiskSelector") ? undefined : config.textOf("installDiskPath");
  if (installDisk && JSON.stringify(config.list("dataDisks")).includes(`"device":${JSON.stringify(installDisk)}`)) {
    const message = `machine.disks names ${installDisk}, which Talos is installed on, so it cannot be partitioned.`;
    yield { paths: placesOf("dataDisks"), value: installDisk, message, fix: "Name another disk." };
  }
}
