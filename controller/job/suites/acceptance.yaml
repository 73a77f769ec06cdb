# The node, fabric, scaling and burn suites. Every result needs a reference, and a node that is
# found faulty is left out of what follows.
name: acceptance
strict: true
skip_faulty: true
benchmarks:
  - suite: node
  - name: fabric_probe
    optional: true # One node has no fabric.
  - name: all_reduce
    placement: scaling
    optional: true
    params: {algorithm: ring}
    cpu: {size: 4M}
    cuda: {size: 2G}
    thresholds: &ring
      - {metric: efficiency, min: 0.7}
  - name: all_gather
    placement: scaling
    optional: true
    params: {algorithm: ring}
    cpu: {size: 4M}
    cuda: {size: 2G}
    thresholds: *ring
  - name: reduce_scatter
    placement: scaling
    optional: true
    params: {algorithm: ring}
    cpu: {size: 4M}
    cuda: {size: 2G}
    thresholds: *ring
  - name: alltoall
    placement: scaling
    optional: true
    cpu: {size: 4M}
    cuda: {size: 2G}
    thresholds:
      - {metric: efficiency, min: 0.4} # It is the one that oversubscription slows.
  - suite: burn
