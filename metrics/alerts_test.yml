# For "promtool test rules". Each alert fires for the series in trouble, and for no other.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: all is well
    interval: 1m
    input_series:
      - {series: 'timer_store_up{part="jobs",instance="a"}', values: 1x30}
      - {series: 'timer_store_up{part="jobs",instance="b"}', values: 0x30}
      - {series: 'timer_job_needs_attention{kind="timer",name="report"}', values: 0x29 1}
      - {series: 'timer_job_needs_attention{kind="leader",name="consumer"}', values: 0x29 1}
      - {series: 'timer_queue_needs_attention{space="tasks",name="mail"}', values: 0x30}
      - {series: 'timer_queue_oldest_due_seconds{space="tasks",name="mail"}', values: 900x30}
      - {series: 'timer_queue_paused{space="tasks",name="mail"}', values: 1x30}
      - {series: 'timer_queue_depth{space="tasks",name="mail",state="dead"}', values: 0x30}
      - {series: 'timer_queue_schedules_failing{space="tasks",name="mail"}', values: 0x20 1x10}
      - {series: 'timer_leases_lost_total{kind="timer",name="report"}', values: 3x30}
      - {series: 'timer_store_replica_wait{state="waiting"}', values: 1x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}

  - name: everything is wrong
    interval: 1m
    input_series:
      - {series: 'timer_store_up{part="jobs"}', values: 0x30}
      - {series: 'timer_job_needs_attention{kind="timer",name="report",instance="a"}', values: 1x30}
      - {series: 'timer_job_needs_attention{kind="timer",name="report",instance="b"}', values: 1x30}
      - {series: 'timer_job_needs_attention{kind="leader",name="consumer"}', values: 1x30}
      - {series: 'timer_queue_needs_attention{space="tasks",name="mail"}', values: 1x30}
      - {series: 'timer_queue_oldest_due_seconds{space="tasks",name="mail"}', values: 900x30}
      - {series: 'timer_queue_paused{space="tasks",name="mail"}', values: 0x30}
      - {series: 'timer_queue_depth{space="tasks",name="mail",state="dead"}', values: 1x20 2x10}
      - {series: 'timer_queue_schedules_failing{space="tasks",name="mail"}', values: 2x30}
      - {series: 'timer_leases_lost_total{kind="timer",name="report"}', values: 0x20 1x10}
      - {series: 'timer_store_replica_wait{state="stopped"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname, name) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TimerJobNeedsAttention",name="report"}', value: 1}
          - {labels: '{alertname="TimerNobodyLeads",name="consumer"}', value: 1}
          - {labels: '{alertname="TimerQueueNeedsAttention",name="mail"}', value: 1}
          - {labels: '{alertname="TimerQueueBehind",name="mail"}', value: 1}
          - {labels: '{alertname="TimerTasksDied",name="mail"}', value: 1}
          - {labels: '{alertname="TimerSchedulesFailing",name="mail"}', value: 1}
          - {labels: '{alertname="TimerLeasesLost",name="report"}', value: 1}
          - {labels: '{alertname="TimerNoReplicaKeepsUp"}', value: 1}
          - {labels: '{alertname="TimerStoreNotRead"}', value: 1}

  - name: nothing is scraped
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="TimerStoreNotRead"}', value: 1}
