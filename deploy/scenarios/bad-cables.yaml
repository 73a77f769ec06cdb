# fabricbench simulate deploy/scenarios/bad-cables.yaml
# A RoCE fabric of three tiers, in which tracing finds the routes.
nodes: 256
rails: 8
nodes_per_leaf: 16
leaves_per_pod: 4
routing: ecmp
longer_path_loss: 0%
faults:
  - {kind: cable, switch: leaf3, uplink: 7, rail: 2, loss: 75%}
  - {kind: cable, switch: spine20, uplink: 2, rail: 5, drops: 0.5%}
  - {kind: cable, switch: leaf9, uplink: 1, rail: 0, direction: up, loss: 100%}
  - {kind: nic, node: n17, rail: 3, loss: 50%, active: 50%}
