# Ten minutes of full load with every result compared, then memory while the device is hot.
name: burn
benchmarks:
  - name: burn
    params: {duration: 10m}
    thresholds:
      - {metric: decay_percent, max: 15}
  - name: memory_test
