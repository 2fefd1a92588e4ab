# Your app's image, with the scheduledjobs package among its dependencies.
image:
  repository: ""
  # Give a tag, a digest or both.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads; the others stand by to take over.
replicas: 2
# This release runs the ScheduledJobs whose spec.scheduler is this. One release for each name in a namespace.
scheduler: default
# To run the adopted CronJobs of many namespaces, and no handler: their names, or ["*"] for all.
# The scheduler's name is then cluster.<this release's namespace>.
namespaces: []
# The zone of cron jobs that name none. Empty is UTC.
timezone: ""
# The folder that handlers, `import` and `schedule` are relative to. "." is the image's WORKDIR.
app: "."
# What starts the scheduledjobs command. Empty is: node <app>/node_modules/scheduledjobs/dist/cli/main.js
command: []
# Gives that command to the image's ENTRYPOINT as its arguments. Otherwise the ENTRYPOINT does not run.
useEntrypoint: false
# A module to await before any handler is loaded, such as ./boot.js; or a list of them.
import: ""
# How long running handlers get to finish at shutdown. Pods get 5 s more.
grace: 25s
# Lets a replica lead although its clock is over a minute from the API server's.
ignoreClockSkew: false
# Serves /healthz, /readyz and /metrics.
port: 9464

# ScheduledJobs that belong to this release: each a name, any labels, and the fields of spec.
#   - name: daily-metrics-snapshot
#     cron: "0 2 * * *"
#     handler: ./jobs.js#snapshotMetrics
jobs: []
# A module that exports a schedule, such as ./schedule.js. Each install, upgrade and rollback applies it.
schedule: ""

# Pods for Job mode, by the name that spec.job.template gives. Each overrides `image` and the Pod values below.
# The one named "default" always exists.
#   large:
#     resources: { limits: { memory: 8Gi } }
#     nodeSelector: { pool: batch }
# One with a `command` runs that and no handler, so its image needs no Node.
#   pg-dump:
#     image: { repository: postgres, tag: "17" }
#     command: [sh, -c, pg_dump shop | gzip > /backups/$SCHEDULEDJOBS_DATE.gz]
jobTemplates: {}

# Keeps every run that ends in PostgreSQL. Only the scheduler's Pods get the URL.
archive:
  # A Secret, and the key in it that holds the database's URL. Empty is no archive.
  secretName: ""
  secretKey: url
  retention: 400d

# Where to tell the team when a job fails or does not run. Only the scheduler's Pods and the hooks get the URLs.
#   - name: ops
#     type: chat # or teams, webhook, heartbeat; or pagerduty, with a routingKey in place of the url
#     url: { secretName: chat, key: url }
#     selector: team=shop # optional, as is namespaces
notices: []

# A page for the whole team, behind a proxy that signs people in. Kubernetes' RBAC decides what each may see and do.
dashboard:
  enabled: false
  # The address that people open.
  url: ""
  # A container, and `port`, on which it listens. It passes requests on to http://127.0.0.1:9465.
  proxy: {}
  # The header in which the proxy names the user.
  userHeader: X-Forwarded-Email
  # The one for their groups. Set it only if the proxy always replaces what a client sends there.
  groupsHeader: ""
  # What the cluster's OIDC puts before the names of users and groups.
  userPrefix: ""
  groupsPrefix: ""
  # In place of archive.secretName, such as for an account that may only read.
  archiveSecretName: ""
  # Its Pod takes none of these from the app's. Use them for the proxy, and for what the archive needs: a CA file, or a sidecar.
  env: []
  volumes: []
  volumeMounts: []
  sidecars: []
  serviceAccountAnnotations: {}
  podAnnotations: {}
  resources: {}

client:
  # The ServiceAccounts under which your app calls createClient: each a name, or namespace/name.
  serviceAccounts: []

# The Helm hooks that `jobs`, `schedule`, `client` and `notices` bring.
hooks:
  # Before an install or upgrade changes anything, load every handler in the new image.
  check: true
  # Under Helm's own 5 minutes, so that a Pod that cannot start is reported as this hook's failure.
  timeoutSeconds: 270
  # Added to podAnnotations. A hook never ends beside an injected sidecar that stays, so turn injection off here.
  podAnnotations: {}

# For the Prometheus Operator. `labels` are those by which your Prometheus selects the resource.
podMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Set on every alert, such as team or severity.
  alertLabels: {}
  # Alerts to leave out, by name.
  without: []

# A ConfigMap for the sidecar that loads dashboards into Grafana.
grafanaDashboard:
  enabled: false
  # Beside grafana_dashboard: "1", which the sidecar looks for unless you have told it otherwise.
  labels: {}
  # Such as grafana_folder.
  annotations: {}

serviceAccount:
  create: true
  # Empty is the release's full name.
  name: ""
  annotations: {}
rbac:
  create: true

# For scheduler Pods only. Empty spreads the replicas over nodes where it can.
topologySpreadConstraints: []
podDisruptionBudget: true
fullnameOverride: ""

# Pod values: for the scheduler, Job mode and the hooks alike.
env: []
envFrom: []
volumes: []
volumeMounts: []
# Containers that start before the app's and stop after it.
sidecars: []
initContainers: []
podAnnotations: {}
podLabels: {}
resources:
  requests:
    cpu: 50m
    memory: 128Mi
nodeSelector: {}
affinity: {}
tolerations: []
priorityClassName: ""
# So that the Pod's first process is not Node, which would leave a handler's orphans as zombies.
shareProcessNamespace: true
# These defaults stand in templates/_pod.tpl, since Helm 4.2 does not let a parent chart remove one from here.
# 1000 is the "node" user of the official images. Set runAsUser and runAsGroup to false for the platform to choose.
# podSecurityContext:
#   runAsNonRoot: true
#   runAsUser: 1000
#   runAsGroup: 1000
#   seccompProfile: { type: RuntimeDefault }
# Also for sidecars and initContainers that have none of their own.
securityContext:
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
