# The chart replaces each job="memoryd" matcher with the release's job and namespace. Without the chart, scrape under that job name.
# Every replica reports the same value for the SQL store and NATS gauges, so they are aggregated with `max`.
groups:
  - name: memoryd
    rules:
      - alert: MemorydDown
        expr: absent(memoryd_part_up{job="memoryd"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Prometheus cannot scrape any replica.
          description: Check the pods, and that a NetworkPolicy or mesh allows traffic from Prometheus.

      - alert: MemorydStoreDown
        expr: max by (namespace, job) (memoryd_part_up{job="memoryd", part="store"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No replica can connect to the SQL store.
          description: Ingest and Recall fail. JetStream events remain queued.

      - alert: MemorydPartDown
        expr: min by (namespace, job, part) (memoryd_part_up{job="memoryd"}) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The component "{{ $labels.part }}" is down for at least one replica.
          description: Run `memoryd doctor` for the cause.

      - alert: MemorydCallsFail
        expr: |
          sum by (namespace, job, method) (rate(memoryd_rpc_duration_seconds_count{job="memoryd", code=~"internal|unavailable|unknown"}[5m]))
            / sum by (namespace, job, method) (rate(memoryd_rpc_duration_seconds_count{job="memoryd"}[5m])) > 0.05
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.method }} calls fail with a server error."
          description: See the service log for the errors.

      - alert: MemorydRecallSlow
        expr: |
          histogram_quantile(0.95,
            sum by (namespace, job, le) (rate(memoryd_rpc_duration_seconds_bucket{job="memoryd", method="Recall"}[5m]))) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The 95th percentile of Recall latency is {{ $value | humanizeDuration }}.
          description: Check the embedding model's latency and the CPU usage.

      - alert: MemorydRecallDegraded
        expr: |
          sum by (namespace, job, part) (rate(memoryd_recall_degraded_total{job="memoryd", part!="disabled"}[5m]))
            / ignoring (part) group_left
          sum by (namespace, job) (rate(memoryd_rpc_duration_seconds_count{job="memoryd", method="Recall"}[5m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value | humanizePercentage }} of Recall calls are degraded because "{{ $labels.part }}" is unavailable.'
          description: Run `memoryd doctor` for the cause.

      - alert: MemorydIndexLags
        expr: max by (namespace, job, stage) (memoryd_backlog_age_seconds{job="memoryd", stage=~"keywords|vectors"}) > 600
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The oldest item pending in the index stage "{{ $labels.stage }}" has waited {{ $value | humanizeDuration }}.
          description: This is expected after a large import, and resolves without action. Otherwise run `memoryd doctor`.

      # Three times the default CONSOLIDATION_TIME_THRESHOLD_HOURS.
      - alert: MemorydConsolidationLags
        expr: max by (namespace, job) (memoryd_backlog_age_seconds{job="memoryd", stage="consolidation"}) > 6 * 3600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A message has waited {{ $value | humanizeDuration }} to be consolidated.
          description: Check the chat model and the daily budgets.

      - alert: MemorydConsumerLags
        expr: max by (namespace, job) (memoryd_nats_pending_messages{job="memoryd"}) > 1000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} messages are pending in JetStream."
          description: They cannot be recalled until they are stored. Check the SQL store, or add replicas.

      # Alerts on the increase and not the count, because dead letters are retained for two weeks.
      - alert: MemorydDeadLetters
        expr: max by (namespace, job) (delta(memoryd_nats_dead_letters{job="memoryd"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: Events from JetStream could not be stored in the last hour.
          description: The log names their workspaces, and `memoryd failures` gives the reasons.

      - alert: MemorydMessagesParked
        expr: max by (namespace, job) (memoryd_parked_messages{job="memoryd"}) > 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: Extraction failed for {{ $value }} messages, which are now parked.
          description: Recall still returns them verbatim. `memoryd failures` gives the reasons.

      - alert: MemorydJobsFail
        expr: sum by (namespace, job, task, reason) (rate(memoryd_job_failures_total{job="memoryd", reason!="BUDGET_SPENT"}[15m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The task "{{ $labels.task }}" keeps failing with {{ $labels.reason }}.
          description: It is retried. The log names the workspaces.

      # The series first appears with the value 1, which `increase` does not count.
      - alert: MemorydBudgetSpent
        expr: |
          count by (namespace, job) (
            increase(memoryd_job_failures_total{job="memoryd", reason="BUDGET_SPENT"}[1h]) > 0
            or (memoryd_job_failures_total{job="memoryd", reason="BUDGET_SPENT"}
              unless memoryd_job_failures_total{job="memoryd", reason="BUDGET_SPENT"} offset 1h))
        labels: { severity: info }
        annotations:
          summary: A workspace has exhausted its daily budget.
          description: Its background model calls are deferred to the next day. No data is lost. See `memoryd usage`.

      - alert: MemorydCostUnknown
        expr: sum by (namespace, job, model) (increase(memoryd_model_unpriced_calls_total{job="memoryd"}[1h])) > 0
        labels: { severity: info }
        annotations:
          summary: Calls to {{ $labels.model }} have no known price.
          description: Reported costs and cost budgets exclude them. Set INPUT_PRICE and OUTPUT_PRICE for its model group.

      - alert: MemorydRebuildStalled
        expr: |
          max by (namespace, job) (memoryd_rebuilds{job="memoryd", state="running"}) > 0
            unless max by (namespace, job) (changes(memoryd_rebuild_items{job="memoryd", state="done"}[30m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: A rebuild is running but makes no progress.
          description: Check the chat model.
