# Prometheus alerts for fastlymcpd. List this file under rule_files, and name the scrape job "fastlymcpd".
groups:
  - name: fastlymcpd
    rules:
      - alert: FastlymcpdDown
        expr: up{job="fastlymcpd"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer. See systemctl status fastlymcpd."

      - alert: FastlymcpdNotReady
        expr: fastlymcpd_ready == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} can't serve. Its /readyz gives the reason."

      - alert: FastlymcpdSandboxViolation
        expr: increase(fastlymcpd_sandbox_violations_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The kernel killed a snippet on {{ $labels.instance }}. See journalctl -u fastlymcpd -x -p err."

      - alert: FastlymcpdWriteOutcomeUnknown
        expr: increase(fastlymcpd_api_calls_total{kind="write", result="unknown"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A write from {{ $labels.instance }} got no answer, and may have been made. See fastlymcpd audit --writes."

      - alert: FastlymcpdAuditRecordsLost
        expr: fastlymcpd_audit_records_dropped > 0
        labels: { severity: warning }
        annotations:
          summary: "The audit trail of {{ $labels.instance }} has a gap. fastlymcpd audit says where; a reload clears this."

      - alert: FastlymcpdReloadFailed
        expr: fastlymcpd_reloads_failed > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} still runs on its old settings. systemctl status fastlymcpd says why."

      - alert: FastlymcpdPoliciesDiffer
        expr: count by (job) (count by (job, sha256) (fastlymcpd_policy_info)) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The replicas of {{ $labels.job }} enforce different policies. Compare their configs, and reload."

      - alert: FastlymcpdFrozen
        expr: max by (job) (fastlymcpd_freezes) > 0
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.job }} refuses writes under a freeze. fastlymcpd ps says who set it, and why."

      - alert: FastlymcpdFreezesNotShared
        expr: fastlymcpd_controls_in_sync == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} can't reach the store, so another replica's freeze or block would not bind it."

      - alert: FastlymcpdCallersTurnedAway
        expr: increase(fastlymcpd_executions_total{outcome=~"queue_full|queue_timeout"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} had no slot for an execution. Raise [admission], or add a replica."

      - alert: FastlymcpdInternalError
        expr: increase(fastlymcpd_internal_errors_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} met a bug of its own. See journalctl -u fastlymcpd -p err."
