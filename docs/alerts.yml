# Example rules for Prometheus. The runbook in operations.md says what to do about each alert.
groups:
  - name: lodestore
    rules:
      - alert: LodestoreDown
        expr: up{job="lodestore"} == 0
        for: 1m
        labels: {severity: page}
      - alert: LodestoreDamaged
        expr: lodestore_damage > 0
        for: 5m
        labels: {severity: page}
      - alert: LodestoreNotScrubbed
        expr: time() - lodestore_scrubbed_timestamp_seconds > 3 * 86400
        for: 12h
        labels: {severity: ticket}
      - alert: LodestoreNearlyFull
        expr: lodestore_free_bytes < lodestore_used_bytes / 5
        for: 10m
        labels: {severity: page}
      - alert: LodestoreErrors
        expr: sum by (instance) (rate(lodestore_requests_total{status="500"}[5m])) > 0
        for: 5m
        labels: {severity: page}
      - alert: LodestoreWritesWaiting
        expr: lodestore_write_queue_depth > 5000
        for: 5m
        labels: {severity: ticket}
      - alert: LodestoreSlowDisk
        expr: histogram_quantile(0.99, rate(lodestore_fsync_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: ticket}
      - alert: LodestoreRoomPinned
        expr: lodestore_pinned_bytes > 1e9
        for: 5m
        labels: {severity: ticket}
      - alert: LodestoreSlowClients
        expr: lodestore_unsent_bytes > 200e6
        for: 10m
        labels: {severity: ticket}
      - alert: LodestoreNoQuorum
        expr: lodestore_cluster_quorum == 0
        for: 1m
        labels: {severity: page}
      - alert: LodestoreNoSpare
        expr: lodestore_cluster_survivable == 0
        for: 10m
        labels: {severity: ticket}
      - alert: LodestoreNodeStuck
        expr: lodestore_cluster_fault == 1 or lodestore_cluster_lag > 100000
        for: 10m
        labels: {severity: page}
