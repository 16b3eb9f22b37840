global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: muster-coordinator
    static_configs:
      - targets: ["coordinator:7471"]

  - job_name: muster-worker
    file_sd_configs:
      - files: [/run/muster/targets/workers.json]
        refresh_interval: 15s
