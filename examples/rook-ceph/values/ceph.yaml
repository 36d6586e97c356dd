cephClusterSpec:
  storage:
    # By default, the chart takes every empty disk of every node.
    useAllNodes: false
    useAllDevices: false
    nodes:
      - { name: w-1, devices: [{ name: /dev/disk/by-id/nvme-EXAMPLE_1 }] }
      - { name: w-2, devices: [{ name: /dev/disk/by-id/nvme-EXAMPLE_2 }] }
      - { name: w-3, devices: [{ name: /dev/disk/by-id/nvme-EXAMPLE_3 }] }

# Block storage only.
cephFileSystems: []
cephObjectStores: []
