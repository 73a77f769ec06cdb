# Collectives on 1, 2, 4 ... N nodes. A ring puts the same load on every NIC at any number of nodes,
# which makes two nodes a fair baseline.
name: scaling
benchmarks:
  - name: all_reduce
    placement: scaling
    params: {algorithm: ring}
    cpu: {size: 4M}
    cuda: {size: 2G}
  - name: all_gather
    placement: scaling
    params: {algorithm: ring}
    cpu: {size: 4M}
    cuda: {size: 2G}
  - name: reduce_scatter
    placement: scaling
    params: {algorithm: ring}
    cpu: {size: 4M}
    cuda: {size: 2G}
  - name: alltoall
    placement: scaling
    cpu: {size: 4M}
    cuda: {size: 2G}
