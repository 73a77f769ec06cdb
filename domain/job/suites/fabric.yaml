# Names the faulty NIC, node, cable, switch, uplink, rail or path, in a few rounds of probes.
name: fabric
benchmarks:
  - fabric_probe
