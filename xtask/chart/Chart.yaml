apiVersion: v2
name: pinwatch
description: A live profiler of Java virtual-thread pinning, on every node
type: application
version: "@VERSION@"
appVersion: "@VERSION@"
# The first with `appArmorProfile`.
kubeVersion: ">=1.30.0-0"
