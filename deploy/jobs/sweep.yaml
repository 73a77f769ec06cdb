# Latency and bandwidth against size, and how the largest size scales.
name: sweep
benchmarks:
  - name: all_reduce
    params:
      size: 8..1G:4
      in_place: [false, true]
  - name: all_reduce
    placement: scaling
    params: {size: 1G, algorithm: ring}
    thresholds:
      - {metric: efficiency, min: 0.85}
