# Prometheus rules. They expect the scrape job to be named "nodeshare", as the chart's ServiceMonitor names it.
groups:
  - name: nodeshare
    rules:
      - alert: NodeshareDown
        expr: absent(up{job="nodeshare"} == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No nodeshare replica is up.
          description: New pods start with their declared resources. `nodeshare audit` lists them.
          runbook: docs/monitoring.md#nodesharedown

      - alert: NodeshareNotCalled
        expr: >-
          sum(increase(apiserver_admission_webhook_fail_open_count{name=~".+[.]nodeshare[.]io"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The API server's calls to nodeshare fail.
          description: Those pods start with their declared resources. Check firewalls, the Service and caBundle.
          runbook: docs/monitoring.md#nodesharenotcalled

      - alert: NodeshareInternalErrors
        # A series appears with its first count, which `increase` does not see.
        expr: >-
          count(increase(nodeshare_reviews_total{reason="internal-error"}[15m]) > 0
          or (nodeshare_reviews_total{reason="internal-error"} unless nodeshare_reviews_total{reason="internal-error"} offset 15m))
        labels:
          severity: warning
        annotations:
          summary: nodeshare failed to size a pod.
          description: The pod was admitted as declared. The log has the error.
          runbook: docs/monitoring.md#nodeshareinternalerrors

      - alert: NodeshareBadSettings
        expr: >-
          count(increase(nodeshare_reviews_total{reason="bad-setting"}[1h]) > 0
          or (nodeshare_reviews_total{reason="bad-setting"} unless nodeshare_reviews_total{reason="bad-setting"} offset 1h))
        labels:
          severity: info
        annotations:
          summary: Pods with bad settings were admitted as declared.
          description: "`nodeshare audit` names them, and what is wrong."
          runbook: docs/monitoring.md#nodesharebadsettings

      - alert: NodeshareSlow
        expr: >-
          histogram_quantile(0.99, sum by (le) (rate(nodeshare_review_duration_seconds_bucket[10m]))) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: nodeshare takes over half a second for some pods.
          description: After two seconds the API server admits a pod unsized. Check CPU and nodeshare_live_reads_total.
          runbook: docs/monitoring.md#nodeshareslow

      - alert: NodeshareCacheStale
        expr: max by (resource) (nodeshare_cache_age_seconds) > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: nodeshare's view of {{ $labels.resource }} is over five minutes old.
          description: Pods are sized from old data. The log says why the watch fails.
          runbook: docs/monitoring.md#nodesharecachestale

      - alert: NodeshareCertificateExpiring
        expr: min by (certificate) (nodeshare_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: nodeshare's {{ $labels.certificate }} certificate ends within 14 days.
          description: It should have been renewed by now, and once it ends no pod is sized. The log says why.
          runbook: docs/monitoring.md#nodesharecertificateexpiring

      - alert: NodeshareNoLeader
        expr: sum(nodeshare_leader) < 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No nodeshare replica holds the Lease.
          description: Pods are sized as they are created, but none is resized and no policy gets a status.
          runbook: docs/monitoring.md#nodesharenoleader

      - alert: NodeshareInvalidPolicy
        expr: max(nodeshare_invalid_policies) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A SizingPolicy is Invalid.
          description: The pods that it selects start with their declared resources, and are not resized.
          runbook: docs/monitoring.md#nodeshareinvalidpolicy

      - alert: NodeshareResizingHalted
        expr: sum(nodeshare_halts) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A workload's settings harmed its pods, so its cuts are halted.
          description: Its new pods get at least their declared resources. `nodeshare audit` names it.
          runbook: docs/monitoring.md#nodeshareresizinghalted

      - alert: NodeshareOomKills
        # A new leader may count a kill before its first scrape, which `increase` does not see.
        expr: >-
          count(increase(nodeshare_oom_kills_total[15m]) > 0
          or (nodeshare_oom_kills_total > 0 unless nodeshare_oom_kills_total offset 15m))
        labels:
          severity: warning
        annotations:
          summary: A pod was OOM-killed under a memory limit that nodeshare set below the declared one.
          description: "`nodeshare audit` names the pods, and gives the commands for those that must be replaced."
          runbook: docs/monitoring.md#nodeshareoomkills

      - alert: NodeshareResizesPending
        expr: sum(nodeshare_resizer_pods{verdict="resize"}) > 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: Pods have been waiting for a resize for an hour.
          description: "`nodeshare audit` names them."
          runbook: docs/monitoring.md#nodeshareresizespending
