# Alerts on the timer_* metrics, for Prometheus's rule_files. Every process that watches a
# store reports the same, so the rules take the max. If one Prometheus watches several stores,
# add the label that tells them apart to each "by" and "on".
groups:
  - name: timer
    rules:
      - alert: TimerJobNeedsAttention
        expr: max by (kind, name) (timer_job_needs_attention{kind!="leader"}) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: 'The {{ $labels.kind }} {{ $labels.name }} is failing, late or unreadable.'
          description: 'See why with: timerd jobs list'

      - alert: TimerNobodyLeads
        expr: max by (name) (timer_job_needs_attention{kind="leader"}) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'No process leads {{ $labels.name }}, or the one that does is stuck.'
          description: 'See why with: timerd jobs list --kind leader'

      - alert: TimerQueueNeedsAttention
        expr: max by (space, name) (timer_queue_needs_attention) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'The queue {{ $labels.name }} is failing, late or unreadable.'
          description: 'See why with: timerd tasks list'

      - alert: TimerQueueBehind
        expr: >-
          max by (space, name) (timer_queue_oldest_due_seconds) > 300
          unless on (space, name) timer_queue_paused == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'A task of the queue {{ $labels.name }} has been due for {{ $value | humanizeDuration }}.'
          description: 'Workers are missing or cannot keep up, or a limit holds it back. Its page on the dashboard says which.'

      # A queue with one dead task needs attention for as long as that stays, so this tells of more.
      - alert: TimerTasksDied
        expr: >-
          max by (space, name) (timer_queue_depth{state="dead"})
          > max by (space, name) (timer_queue_depth{state="dead"} offset 15m)
        labels:
          severity: warning
        annotations:
          summary: 'Tasks of the queue {{ $labels.name }} have been given up, and it has {{ $value }} dead.'
          description: 'Once the cause is mended, use: timerd tasks retry QUEUE --all'

      - alert: TimerSchedulesFailing
        expr: max by (space, name) (timer_queue_schedules_failing) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'Schedules of the queue {{ $labels.name }} are failing: {{ $value }}.'
          description: 'They come first on the tab Schedules of its page on the dashboard.'

      - alert: TimerLeasesLost
        expr: sum by (kind, name) (increase(timer_leases_lost_total[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: 'The {{ $labels.kind }} {{ $labels.name }} has lost a lease.'
          description: 'A process stalled or lost Redis, and work may have run twice.'

      - alert: TimerNoReplicaKeepsUp
        expr: max(timer_store_replica_wait{state="stopped"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'No replica of Redis keeps up.'
          description: 'A failover can lose work that has been accepted.'

      - alert: TimerStoreNotRead
        expr: max by (part) (timer_store_up) == 0 or absent(timer_store_up)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'No process can read all of the store.'
          description: 'The alerts on jobs and queues may not fire. Check Redis, and that a process that watches it is scraped.'
