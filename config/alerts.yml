# Prometheus alerts. Each cluster's gates are one job, whose name starts with "offergate".
groups:
  - name: offergate-gate
    rules:
      - alert: OffergateNotServing
        # Falls back on `up`, since a gate that is down reports nothing.
        expr: max by (job) (offergate_ready * offergate_active or 0 * up{job=~"offergate.*"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No gate is active and ready, so frameworks cannot launch. /readyz gives the cause.

      - alert: OffergateDown
        expr: up{job=~"offergate.*"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: OffergateSeveralActive
        expr: sum by (job) (offergate_active) > 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Several gates are active, so group limits do not hold. Check proxy.election.

      - alert: OffergateNoLeader
        expr: offergate_leader_known == 0 and offergate_active == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} finds no leading master."

      - alert: OffergateLeaderFlapping
        expr: increase(offergate_leader_changes_total[30m]) > 3
        labels: { severity: warning }
        annotations:
          summary: The leading master keeps changing, and each change makes all frameworks subscribe again.

      - alert: OffergateConfigRejected
        expr: offergate_config_valid == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its saved config, and would not start with it."

      - alert: OffergateStoreFailing
        expr: offergate_store_healthy == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot save its state. Check the disk."

      - alert: OffergatePoliciesDiffer
        expr: max by (job) (offergate_policies_differ) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The gates have different policies, so a takeover would change the rules.

      - alert: OffergateModeSwitchLeftOn
        expr: offergate_mode{mode!="config"} == 1 and ignoring (mode) offergate_active == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The mode switch is on {{ $labels.mode }}. `offergate mode config` turns it off.

      - alert: OffergateSlowCalls
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(offergate_call_seconds_bucket[5m]))) > 2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of calls take more than 2 s. The master may be overloaded.

  - name: offergate-frameworks
    rules:
      - alert: OffergateSubscriptionStuck
        expr: offergate_oldest_pending_subscription_seconds > 120
        labels: { severity: warning }
        annotations:
          summary: A framework has been subscribing for over 2 minutes. `offergate frameworks` shows it.

      - alert: OffergateUsageUnknown
        expr: offergate_frameworks{reason="usage_unknown"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Capped frameworks get no offers, because their usage cannot be loaded from the master.

      - alert: OffergateFrameworkStarved
        expr: |
          (offergate_framework_waiting_seconds > 900 and offergate_framework_share < offergate_framework_fair_share / 2)
          * on (job, instance, framework) group_left (name) offergate_framework_info
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} waits with under half of its fair share. Run `offergate explain {{ $labels.framework }}`."

      - alert: OffergateFrameworkHoarding
        expr: |
          (offergate_framework_strikes >= 3)
          * on (job, instance, framework) group_left (name) offergate_framework_info
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.name }} keeps sitting on offers."

      - alert: OffergateOffersHeld
        expr: |
          (offergate_framework_oldest_offer_seconds > 900)
          * on (job, instance, framework) group_left (name) offergate_framework_info
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} has held offers for 15 minutes. It may be going around the gate."

      - alert: OffergateFrameworkOverLimit
        expr: |
          (offergate_framework_used > offergate_framework_limit)
          * on (job, instance, framework) group_left (name) offergate_framework_info
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.name }} is over its limit of {{ $labels.resource }}, and has not drained."

      - alert: OffergateGroupOverLimit
        expr: offergate_group_used > offergate_group_limit
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.group }} is over its limit of {{ $labels.resource }}, and has not drained."

      - alert: OffergateBudgetNearlySpent
        expr: offergate_group_budget_spent_ratio >= 0.8
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.group }} has spent {{ $value | humanizePercentage }} of its budget."
