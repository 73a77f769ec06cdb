# A transformer's training step on 1, 2, 4 ... N nodes: first with the same batch for each rank, and
# then with one batch divided among them.
name: training
benchmarks:
  - name: train_step
    placement: scaling
  - name: train_step
    placement: scaling
    optional: true # The batch does not divide among every number of ranks.
    params: {scaling: strong}
    cpu: {batch: 16}
    cuda: {batch: 64, sequence: 1024}
