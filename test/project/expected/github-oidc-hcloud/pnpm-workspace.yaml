# pnpm stops at an install script that nobody has decided on. Pulumi fetches its plugins by itself, so none is needed.
allowBuilds:
  "@pulumi/command": false
  "@pulumi/hcloud": false
  esbuild: false
  protobufjs: false
