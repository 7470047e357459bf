# For `promtool test rules`. Each case lists all alerts that fire, so it also shows that no other does.
rule_files: [../../config/alerts.yml]

tests:
  - name: a standby takes over, and later goes down too
    interval: 1m
    input_series:
      - { series: 'up{job="offergate", instance="a"}', values: 1x9 0x30 }
      - { series: 'offergate_active{job="offergate", instance="a"}', values: 1x9 stale }
      - { series: 'offergate_ready{job="offergate", instance="a"}', values: 1x9 stale }
      - { series: 'up{job="offergate", instance="b"}', values: 1x19 0x20 }
      - { series: 'offergate_active{job="offergate", instance="b"}', values: 0x10 1x8 stale }
      - { series: 'offergate_ready{job="offergate", instance="b"}', values: 0x10 1x8 stale }
      - { series: 'offergate_leader_known{job="offergate", instance="b"}', values: 0x10 1x8 stale }
      - { series: 'up{job="other", instance="c"}', values: 0x40 }
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 19m
        exp_samples:
          - { labels: '{alertname="OffergateDown"}', value: 1 }
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="OffergateDown"}', value: 2 }
          - { labels: '{alertname="OffergateNotServing"}', value: 1 }

  - name: the masters fail over again and again, and then stay away
    interval: 1m
    input_series:
      - { series: 'up{job="offergate"}', values: 1x30 }
      - { series: 'offergate_active{job="offergate"}', values: 1x30 }
      - { series: 'offergate_ready{job="offergate"}', values: 1x4 0 1x13 0x10 }
      - { series: 'offergate_leader_known{job="offergate"}', values: 1x4 0 1x13 0x10 }
      - { series: 'offergate_leader_changes_total{job="offergate"}', values: 0x5 1x8 2 3 4 5x12 }
    promql_expr_test:
      - { expr: *firing, eval_time: 6m, exp_samples: [] }
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="OffergateLeaderFlapping"}', value: 1 }
          - { labels: '{alertname="OffergateNoLeader"}', value: 1 }
          - { labels: '{alertname="OffergateNotServing"}', value: 1 }

  - name: a healthy gate falls into neglect
    interval: 5m
    input_series:
      - { series: 'offergate_active{instance="a"}', values: 1x40 }
      - { series: 'offergate_active{instance="b"}', values: 0x19 1x20 }
      - { series: 'offergate_config_valid{instance="a"}', values: 1x19 0x20 }
      - { series: 'offergate_store_healthy{instance="a"}', values: 1x19 0x20 }
      - { series: 'offergate_policies_differ{instance="a"}', values: 0x19 1x20 }
      - { series: 'offergate_mode{instance="a", mode="config"}', values: 1x19 0x20 }
      - { series: 'offergate_mode{instance="a", mode="observe"}', values: 0x19 1x20 }
      - { series: 'offergate_oldest_pending_subscription_seconds{instance="a"}', values: 3x19 300+300x20 }
      - { series: 'offergate_frameworks{instance="a", reason="at_limit"}', values: 9x40 }
      - { series: 'offergate_frameworks{instance="a", reason="usage_unknown"}', values: 0x19 2x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 95m, exp_samples: [] }
      - expr: *firing
        eval_time: 200m
        exp_samples:
          - { labels: '{alertname="OffergateConfigRejected"}', value: 1 }
          - { labels: '{alertname="OffergateModeSwitchLeftOn"}', value: 1 }
          - { labels: '{alertname="OffergatePoliciesDiffer"}', value: 1 }
          - { labels: '{alertname="OffergateSeveralActive"}', value: 1 }
          - { labels: '{alertname="OffergateStoreFailing"}', value: 1 }
          - { labels: '{alertname="OffergateSubscriptionStuck"}', value: 1 }
          - { labels: '{alertname="OffergateUsageUnknown"}', value: 1 }

  - name: calls turn slow
    interval: 1m
    input_series:
      - { series: 'offergate_call_seconds_bucket{le="1"}', values: 0+100x20 2090+90x20 }
      - { series: 'offergate_call_seconds_bucket{le="10"}', values: 0+100x41 }
      - { series: 'offergate_call_seconds_bucket{le="+Inf"}', values: 0+100x41 }
    promql_expr_test:
      - { expr: *firing, eval_time: 20m, exp_samples: [] }
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="OffergateSlowCalls"}', value: 1 }

  - name: only the framework or group in trouble is named
    interval: 1m
    input_series:
      - { series: 'offergate_framework_info{framework="1", name="troubled", group="a"}', values: 1x70 }
      - { series: 'offergate_framework_waiting_seconds{framework="1"}', values: 0+60x70 }
      - { series: 'offergate_framework_share{framework="1"}', values: 0.1x70 }
      - { series: 'offergate_framework_fair_share{framework="1"}', values: 0.5x70 }
      - { series: 'offergate_framework_strikes{framework="1"}', values: 3x70 }
      - { series: 'offergate_framework_used{framework="1", resource="cpus"}', values: 5x70 }
      - { series: 'offergate_framework_limit{framework="1", resource="cpus"}', values: 4x70 }
      - { series: 'offergate_framework_info{framework="2", name="fine", group="b"}', values: 1x70 }
      - { series: 'offergate_framework_waiting_seconds{framework="2"}', values: 0+60x70 }
      - { series: 'offergate_framework_share{framework="2"}', values: 0.5x70 }
      - { series: 'offergate_framework_fair_share{framework="2"}', values: 0.5x70 }
      - { series: 'offergate_framework_strikes{framework="2"}', values: 1x70 }
      - { series: 'offergate_framework_used{framework="2", resource="cpus"}', values: 4x70 }
      - { series: 'offergate_framework_limit{framework="2", resource="cpus"}', values: 4x70 }
      - { series: 'offergate_group_used{group="a", resource="cpus"}', values: 5x70 }
      - { series: 'offergate_group_limit{group="a", resource="cpus"}', values: 4x70 }
      - { series: 'offergate_framework_oldest_offer_seconds{framework="1"}', values: 0+30x70 }
      - { series: 'offergate_group_budget_spent_ratio{group="a"}', values: 0.5+0.01x70 }
      - { series: 'offergate_group_budget_spent_ratio{group="b"}', values: 0.7x70 }
      - { series: 'offergate_group_used{group="b", resource="cpus"}', values: 4x70 }
      - { series: 'offergate_group_limit{group="b", resource="cpus"}', values: 4x70 }
    promql_expr_test:
      - { expr: *firing, eval_time: 15m, exp_samples: [] }
      - expr: count by (alertname, name, group) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - { labels: '{alertname="OffergateBudgetNearlySpent", group="a"}', value: 1 }
          - { labels: '{alertname="OffergateFrameworkHoarding", name="troubled"}', value: 1 }
          - { labels: '{alertname="OffergateFrameworkOverLimit", name="troubled"}', value: 1 }
          - { labels: '{alertname="OffergateFrameworkStarved", name="troubled"}', value: 1 }
          - { labels: '{alertname="OffergateGroupOverLimit", group="a"}', value: 1 }
          - { labels: '{alertname="OffergateOffersHeld", name="troubled"}', value: 1 }
    alert_rule_test:
      - alertname: OffergateFrameworkStarved
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning, framework: "1", name: troubled }
            exp_annotations:
              summary: troubled waits with under half of its fair share. Run `offergate explain 1`.
