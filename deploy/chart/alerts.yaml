groups:
  - name: winddown
    rules:
      - alert: WinddownNodeUnprotected
        expr: winddown_graceful_shutdown == 0 and winddown_shutdown_in_progress == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will not shut down gracefully. Run winddown doctor on it."
      - alert: WinddownRuntimeUnreachable
        expr: winddown_runtime_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} cannot reach the container runtime, so it could stop no pod. Run winddown doctor on it."
      - alert: WinddownAPIServerUnreachable
        expr: winddown_api_server_up == 0 and winddown_shutdown_in_progress == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} cannot reach the API server, so a shutdown could withdraw and move no pod. Its log has the error."
      - alert: WinddownControllerMissing
        expr: winddown_agent_reaches_controller == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No winddown controller answers {{ $labels.instance }}, so its shutdown would take no turn and replace no pod first. Install it, or read its log."
      - alert: WinddownRebootUnsafe
        expr: winddown_reboot_safe == 0 and winddown_shutdown_in_progress == 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "A reboot of {{ $labels.instance }} would break something. winddown check --node {{ $labels.instance }} says what."
      - alert: WinddownNodeStaysFenced
        expr: winddown_shutdown_in_progress == 1
        for: 20m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is still held for a shutdown. winddown resume brings its kubelet back."
      - alert: WinddownShutdownCausedHarm
        expr: >-
          winddown_last_shutdown_harm{id!~"killed|left-running"} > 0
          and ignoring (id) time() - winddown_last_shutdown_start_timestamp_seconds < 3600
        labels: {severity: warning}
        annotations:
          summary: "The last shutdown of {{ $labels.instance }} caused {{ $labels.id }} {{ $value }} time(s). winddown report --node {{ $labels.instance }} says to what."
      - alert: WinddownShutdownCutContainersShort
        expr: >-
          winddown_last_shutdown_containers{result=~"killed|left_running"} > 0
          and ignoring (result) time() - winddown_last_shutdown_start_timestamp_seconds < 3600
        labels: {severity: warning}
        annotations:
          summary: "The last shutdown of {{ $labels.instance }} has {{ $value }} container(s) as {{ $labels.result }}. winddown report --node {{ $labels.instance }} says why."
      - alert: WinddownShutdownFailed
        expr: >-
          winddown_last_shutdown_info{outcome=~"aborted|unfinished"}
          and ignoring (cause, outcome) winddown_shutdown_in_progress == 0
          and ignoring (cause, outcome) time() - winddown_last_shutdown_start_timestamp_seconds < 3600
        labels: {severity: warning}
        annotations:
          summary: "The last shutdown of {{ $labels.instance }} is {{ $labels.outcome }}. winddown report --node {{ $labels.instance }} says how far it came."
      - alert: WinddownRollHalted
        expr: winddown_roll_info{phase="Halted"} == 1
        labels: {severity: critical}
        annotations:
          summary: "Roll {{ $labels.roll }} has halted, as a node did not come back. winddown roll status {{ $labels.roll }} says how to go on."
      - alert: WinddownRollPassedOverNodes
        expr: winddown_roll_nodes{state="PassedOver"} > 0
        labels: {severity: info}
        annotations:
          summary: "Roll {{ $labels.roll }} has not rebooted {{ $value }} node(s). winddown roll status {{ $labels.roll }} says why."
      - alert: WinddownRollInvalid
        expr: winddown_roll_info{phase="Invalid"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Roll {{ $labels.roll }} reboots nothing. winddown roll status {{ $labels.roll }} says what is wrong with it."
      - alert: WinddownControllerStandsStill
        expr: winddown_controller_standstill == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "So many nodes are not ready that the controller releases no pod. Run kubectl get nodes."
