# Names the faulty NIC, node, switch, uplink, rail or path, in at most 7 rounds of probes.
name: fabric
benchmarks:
  - fabric_probe
