# winddown's settings. Each key is a flag of winddown-agent(1), and the values
# below are the defaults. After a change: systemctl reload winddown
# https://github.com/winddown-dev/winddown/blob/main/docs/reference.md#settings

# winddown.service enforces. With "observe", the agent only watches.
#mode: enforce

# Where the kubelet's own graceful node shutdown is on, "replace" turns that off for as
# long as the agent runs. It restarts the kubelet, and stops no pod.
#kubelet-shutdown: keep

# The longest that stopping the pods may take. The agent raises logind's limit to fit.
#budget: 2m

# The pause between withdrawing pods and stopping them.
#settle: 2s

# On a spot machine, the cloud whose termination notice starts a shutdown: aws, gcp or azure.
#notice: "off"

# Where health checks, metrics and the ready list are served.
#listen: 127.0.0.1:9775
