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

      - alert: TimekeptNotReady
        expr: timekept_ready == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /readyz says why."

      - alert: TimekeptRestoreUnconfirmed
        expr: max(last_over_time(timekept_restore_unconfirmed[10m])) > 0
        labels: {severity: page}
        annotations:
          summary: "A backup is being served, and calls nobody until `timekept restore confirm`."

      - alert: TimekeptNothingFires
        expr: max(timekept_oldest_due_seconds unless timekept_restore_unconfirmed == 1) > 30
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "An occurrence has waited {{ $value | humanizeDuration }} for a clock."

      - alert: TimekeptNothingStarts
        expr: max(timekept_oldest_start_seconds unless timekept_restore_unconfirmed == 1) > 30
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A run has waited {{ $value | humanizeDuration }} for a dispatcher."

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
          summary: >-
            A schedule was last decided {{ $value | humanizeDuration }} ahead of the clock of
            {{ $labels.instance }}, and has not corrected itself.

      - alert: TimekeptStartsLate
        expr: histogram_quantile(0.99, sum by (le) (rate(timekept_start_lateness_seconds_bucket[15m]))) > 30
        labels: {severity: warning}
        annotations:
          summary: "More than one job in a hundred starts over 30 seconds late."

      # Without a recent sample, one burst before a gap in scraping would seem to last.
      - alert: TimekeptReaderBehind
        expr: >-
          max by (reader) (min_over_time(timekept_lag_events[10m]) and last_over_time(timekept_lag_events[4m])) > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.reader }} stays at least {{ $value }} events behind the log."

      # A counter cannot tell a new event from an old one across a restart or a gap in scraping, but the time of
      # the last event can. It is new if it differs from the last one seen before, and is at most a day old.
      - alert: TimekeptOccurrencesMissed
        expr: >-
          last_over_time(timekept_last_missed_timestamp_seconds[15m]) > time() - 86400
          unless last_over_time(timekept_last_missed_timestamp_seconds[15m])
              == last_over_time(timekept_last_missed_timestamp_seconds[1d] offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "Occurrences passed while no clock was running."

      - alert: TimekeptScheduleSetAside
        expr: >-
          last_over_time(timekept_last_pause_timestamp_seconds{reason=~"cannot_process|calendar_unusable"}[1h])
              > time() - 86400
          unless last_over_time(timekept_last_pause_timestamp_seconds[1h])
              == last_over_time(timekept_last_pause_timestamp_seconds[1d] offset 1h)
        labels: {severity: warning}
        annotations:
          summary: "A schedule was paused as {{ $labels.reason }}."

      - alert: TimekeptUnreadable
        expr: max(last_over_time(timekept_set_aside[10m])) > 0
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
