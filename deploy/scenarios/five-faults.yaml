# 512 nodes with 8 rails, in four pods. Run it with: fabricbench simulate five-faults.yaml
nodes: 512
rails: 8
nodes_per_leaf: 32
leaves_per_pod: 4
faults:
  - {kind: nic, node: n17, rail: 3, loss: 59%}
  - {kind: gpu_link, node: n140, rail: 0, loss: 25%}
  - {kind: node, node: n300, loss: 15%}
  - {kind: switch, switch: leaf7, rail: 5, loss: 30%}
  - {kind: uplink, switch: leaf12, rail: 1, loss: 25%, under_load: true}
