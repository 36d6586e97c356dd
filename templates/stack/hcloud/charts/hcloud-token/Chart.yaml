apiVersion: v2
name: hcloud-token
description: The Secret that Hetzner's cloud controller and volume driver read
version: 1.0.0
