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

      - alert: NodeshareNotCalled
        expr: >-
          sum(increase(apiserver_admission_webhook_fail_open_count{name=~".+[.]nodeshare[.]io"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The API server's calls to nodeshare fail.
          description: Those pods start with their declared resources. Check firewalls, the Service and caBundle.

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

      - alert: NodeshareBadSettings
        expr: >-
          count(increase(nodeshare_reviews_total{reason="bad-setting"}[1h]) > 0
          or (nodeshare_reviews_total{reason="bad-setting"} unless nodeshare_reviews_total{reason="bad-setting"} offset 1h))
        labels:
          severity: info
        annotations:
          summary: Pods with bad settings were admitted as declared.
          description: "`nodeshare audit` names them, and what is wrong."

      - alert: NodeshareSlow
        expr: >-
          histogram_quantile(0.99, sum by (le) (rate(nodeshare_review_duration_seconds_bucket[10m]))) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: nodeshare takes over half a second for some pods.
          description: After two seconds the API server admits a pod unsized. Check CPU and nodeshare_live_reads_total.

      - alert: NodeshareCacheStale
        expr: max by (resource) (nodeshare_cache_age_seconds) > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: nodeshare's view of {{ $labels.resource }} is over five minutes old.
          description: Pods are sized from old data. The log says why the watch fails.

      - alert: NodeshareCertificateExpiring
        expr: min by (certificate) (nodeshare_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: nodeshare's {{ $labels.certificate }} certificate ends within 14 days.
          description: It should have been renewed by now, and once it ends no pod is sized. The log says why.

      - alert: NodeshareNoLeader
        expr: sum(nodeshare_leader) < 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No nodeshare replica holds the Lease.
          description: Pods are sized as they are created, but none is resized and no policy gets a status.

      - alert: NodeshareResizingHalted
        expr: sum(nodeshare_resizer_holds{reason="halted"}) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A resized pod restarted or turned unready.
          description: The other pods of its owner are left as they are. `nodeshare audit` names them.

      - alert: NodeshareResizesPending
        expr: sum(nodeshare_resizer_pods{verdict="resize"}) > 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: Pods have been waiting for a resize for an hour.
          description: "`nodeshare audit` names them."
