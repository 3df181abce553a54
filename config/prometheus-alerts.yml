# Example rules for the console's /metrics, scraped under the job name "atcxr".
groups:
  - name: atcxr
    rules:
      - alert: AtcxrDown
        expr: up{job="atcxr"} == 0 or atcxr_ready == 0
        for: 5m
        annotations:
          summary: The node is down or cannot take images. Open /readyz, or run atcxr doctor.
      - alert: AtcxrBacklog
        expr: atcxr_oldest_case_seconds > 300
        for: 5m
        annotations:
          summary: Images wait for a worker. Read the log, or raise node.workers.
      - alert: AtcxrResultsLate
        expr: atcxr_oldest_delivery_seconds > 900
        annotations:
          summary: Results are not reaching {{ $labels.destination }}. atcxr status says why.
      - alert: AtcxrResultsParked
        expr: atcxr_deliveries_parked > 0
        annotations:
          summary: "{{ $labels.destination }} refused results. Mend the cause, then run atcxr retry."
      - alert: AtcxrDiskLow
        expr: atcxr_disk_free_bytes < 5e9
        annotations:
          summary: Free some space, or shorten retention.pixels_days.
      - alert: AtcxrSilent
        expr: sum without (outcome) (increase(atcxr_cases_total[12h])) == 0
        for: 1h
        annotations:
          summary: No image has arrived for half a day. Check the PACS's forwarding rule.
      - alert: AtcxrDrift
        expr: atcxr_drift_alerts > 0
        annotations:
          summary: A device's films have left the calibrated range. The console's Drift page names it.
