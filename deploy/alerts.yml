# Example Prometheus rules, for a scrape job called `timekept`. docs/operations.md says what to do about each.
groups:
  - name: timekept
    rules:
      - alert: TimekeptNodeDown
        expr: up{job="timekept"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} is down, or cannot read its database."

      - alert: TimekeptNothingFires
        expr: max(timekept_oldest_due_seconds) > 30
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "An occurrence has waited {{ $value | humanizeDuration }} for a clock."

      - alert: TimekeptNothingStarts
        expr: >-
          max(timekept_tickets{phase="start"}) > 0
          unless on () sum(increase(timekept_start_calls_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Runs await their start and no call is made: no dispatcher runs, or a handler has not answered."

      - alert: TimekeptLoopStalled
        expr: timekept_loop_silent_seconds > 30
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "The loop {{ $labels.loop }} on {{ $labels.instance }} completes no step."

      - alert: TimekeptClockBehind
        expr: timekept_clock_behind_seconds > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "The clock of {{ $labels.instance }} is {{ $value | humanizeDuration }} behind the log."

      - alert: TimekeptStartsLate
        expr: histogram_quantile(0.99, sum by (le) (rate(timekept_start_lateness_seconds_bucket[15m]))) > 30
        labels: {severity: warning}
        annotations:
          summary: "More than one job in a hundred starts over 30 seconds late."

      - alert: TimekeptReaderBehind
        expr: max by (reader) (min_over_time(timekept_lag_events[10m])) > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.reader }} stays at least {{ $value }} events behind the log."

      # A series with labels first appears already counting, which increase() does not see.
      - alert: TimekeptOccurrencesMissed
        expr: >-
          increase(timekept_occurrences_total{outcome="missed"}[15m]) > 0
          or (timekept_occurrences_total{outcome="missed"} > 0
              unless timekept_occurrences_total{outcome="missed"} offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "Occurrences passed while no clock was running."

      - alert: TimekeptScheduleSetAside
        expr: >-
          increase(timekept_pauses_total{reason=~"cannot_process|calendar_unusable"}[1h]) > 0
          or (timekept_pauses_total{reason=~"cannot_process|calendar_unusable"} > 0
              unless timekept_pauses_total offset 1h)
        labels: {severity: warning}
        annotations:
          summary: "A schedule was paused as {{ $labels.reason }}."

      - alert: TimekeptUnreadable
        expr: max(timekept_set_aside) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} schedules or runs cannot be processed."

      - alert: TimekeptStartsFailing
        expr: >-
          sum(rate(timekept_start_failures_total[15m])) / sum(rate(timekept_start_calls_total[15m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls of job.start fail."
