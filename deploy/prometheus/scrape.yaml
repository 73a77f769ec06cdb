# A whole configuration for Prometheus. The two files are in the "viewer" folder of `fabricbench certs`.
rule_files: [rules.yaml]
scrape_configs:
  - job_name: fabricbench
    scheme: https
    authorization: {credentials_file: viewer/token}
    tls_config: {ca_file: viewer/ca.crt}
    static_configs:
      - targets: ["head:7480"]
