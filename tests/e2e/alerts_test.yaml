# For `promtool test rules`. A query of ALERTS shows every alert that fires, so each case also proves the rest quiet.
rule_files: [../../manifests/chart/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: one healthy replica of two, with old errors
    interval: 1m
    input_series:
      - {series: 'up{job="nodeshare", pod="a"}', values: 1x200}
      - {series: 'up{job="nodeshare", pod="b"}', values: 0x200}
      - {series: 'nodeshare_leader{pod="a"}', values: 1x200}
      - {series: 'nodeshare_reviews_total{outcome="skipped", reason="internal-error"}', values: 3x200}
      - {series: 'nodeshare_reviews_total{outcome="skipped", reason="bad-setting"}', values: 3x200}
      - {series: 'nodeshare_review_duration_seconds_bucket{le="0.25"}', values: 0+100x200}
      - {series: 'nodeshare_review_duration_seconds_bucket{le="+Inf"}', values: 0+100x200}
      - {series: 'nodeshare_cache_age_seconds{resource="nodes"}', values: 30x200}
      - {series: 'nodeshare_certificate_expiry_timestamp_seconds{certificate="ca"}', values: 1300000x200}
      - {series: 'nodeshare_halts{reason="restart"}', values: 0x200}
      - {series: nodeshare_oom_kills_total, values: 2x200}
      - {series: nodeshare_invalid_policies, values: 0x200}
      - {series: 'nodeshare_resizer_pods{verdict="converged"}', values: 9x200}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="pod.nodeshare.io"}', values: 5x200}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="other.example"}', values: 0+1x200}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 3h
        exp_samples: []

  - name: down, and gone from service discovery
    interval: 1m
    input_series:
      - {series: 'up{job="nodeshare"}', values: 1 1 0x10 stale}
    promql_expr_test:
      - {expr: 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 5m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="NodeshareDown"}', value: 1}]

  - name: the very first error, bad setting and OOM kill
    interval: 1m
    input_series:
      - {series: 'up{job="nodeshare"}', values: 1x200}
      - {series: 'nodeshare_reviews_total{outcome="skipped", reason="internal-error"}', values: _x100 1x100}
      - {series: 'nodeshare_reviews_total{outcome="skipped", reason="bad-setting"}', values: _x100 1x100}
      - {series: nodeshare_oom_kills_total, values: _x100 1x100}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 102m
        exp_samples:
          - {labels: '{alertname="NodeshareInternalErrors"}', value: 1}
          - {labels: '{alertname="NodeshareBadSettings"}', value: 1}
          - {labels: '{alertname="NodeshareOomKills"}', value: 1}

  - name: up, with everything else wrong
    interval: 1m
    input_series:
      - {series: 'up{job="nodeshare"}', values: 1x200}
      - {series: nodeshare_leader, values: 0x200}
      - {series: 'nodeshare_reviews_total{outcome="skipped", reason="internal-error"}', values: 1+1x200}
      - {series: 'nodeshare_reviews_total{outcome="skipped", reason="bad-setting"}', values: 1+1x200}
      - {series: 'nodeshare_review_duration_seconds_bucket{le="0.25"}', values: 0+90x200}
      - {series: 'nodeshare_review_duration_seconds_bucket{le="2.0"}', values: 0+100x200}
      - {series: 'nodeshare_review_duration_seconds_bucket{le="+Inf"}', values: 0+100x200}
      - {series: 'nodeshare_cache_age_seconds{resource="nodes"}', values: 0+60x200}
      - {series: 'nodeshare_certificate_expiry_timestamp_seconds{certificate="serving"}', values: 1200000x200}
      - {series: 'nodeshare_halts{reason="restart"}', values: 1x200}
      - {series: nodeshare_oom_kills_total, values: 0+1x200}
      - {series: nodeshare_invalid_policies, values: 1x200}
      - {series: 'nodeshare_resizer_pods{verdict="resize"}', values: 4x200}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="pod.nodeshare.io"}', values: 0+1x200}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3h
        exp_samples:
          - {labels: '{alertname="NodeshareNotCalled"}', value: 1}
          - {labels: '{alertname="NodeshareInternalErrors"}', value: 1}
          - {labels: '{alertname="NodeshareBadSettings"}', value: 1}
          - {labels: '{alertname="NodeshareSlow"}', value: 1}
          - {labels: '{alertname="NodeshareCacheStale"}', value: 1}
          - {labels: '{alertname="NodeshareCertificateExpiring"}', value: 1}
          - {labels: '{alertname="NodeshareNoLeader"}', value: 1}
          - {labels: '{alertname="NodeshareInvalidPolicy"}', value: 1}
          - {labels: '{alertname="NodeshareResizingHalted"}', value: 1}
          - {labels: '{alertname="NodeshareOomKills"}', value: 1}
          - {labels: '{alertname="NodeshareResizesPending"}', value: 1}
