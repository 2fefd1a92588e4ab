# A real one-node cluster with no Docker and no image registry. It lives in one network namespace with no route out,
# and has neither DNS nor kube-proxy.

. "$here/dockerless/tools.sh"
. "$here/dockerless/control-plane.sh"
. "$here/dockerless/node.sh"

netns=scheduledjobs-$name
node_ip=10.88.0.1

inside() { nsenter --net="/run/netns/$netns" "$@"; }
api() { inside curl -sS -m 5 --cacert "$state/tls.crt" -H "Authorization: Bearer $(cat "$state/token")" "https://$node_ip$1" 2>/dev/null; }
ctr_k8s() { ctr --address "$state/containerd.sock" --namespace k8s.io "$@"; }

start() {
  local label=$1; shift
  setsid nsenter --net="/run/netns/$netns" "$@" >>"$state/$label.log" 2>&1 </dev/null &
  echo $! >"$state/$label.pid"
}

await() {
  local label=$1; shift
  for _ in $(seq 480); do
    "$@" && return
    kill -0 "$(cat "$state/$label.pid")" 2>/dev/null || break
    sleep 0.5
  done
  echo "$label did not come up: $(tail -n 3 "$state/$label.log")" >&2
  exit 1
}

stop() { [ ! -e "$state/$1.pid" ] || kill -9 "$(cat "$state/$1.pid")" 2>/dev/null || true; }

up() {
  install_tools
  install_servers
  start_control_plane
  if [ "${1:-}" = --pods ]; then start_node; fi
}

is_up() { api_ready; }

# Whoever first called `run` outlives the command, and is still on the machine's network.
run() { SCHEDULEDJOBS_OUTSIDE=${SCHEDULEDJOBS_OUTSIDE:-/proc/$PPID/ns/net} exec nsenter --net="/run/netns/$netns" "$@"; }
outside() { exec nsenter --net="${SCHEDULEDJOBS_OUTSIDE:-/proc/self/ns/net}" "$@"; }

load() { ctr_k8s images import "$1" >/dev/null; }
kill_container() { ctr_k8s tasks kill --signal "$2" "$1"; }
host_address() { echo "$node_ip"; }
drop_api_traffic() { inside iptables "$1" INPUT --source "$2" --protocol tcp --dport 443 --jump DROP; }

restart_api() {
  stop apiserver
  while [ -n "$(inside ss --no-header --listening --tcp 'sport = 443')" ]; do sleep 0.1; done
  cd "$state" && start_api_server
}

down() {
  [ -e "$state" ] || return 0
  stop kubelet
  if [ -S "$state/containerd.sock" ]; then
    for task in $(ctr_k8s tasks list -q 2>/dev/null); do ctr_k8s tasks delete --force "$task" &>/dev/null || true; done
  fi
  for pid in $(ip netns pids "$netns" 2>/dev/null); do kill -9 "$pid" 2>/dev/null || true; done
  sleep 1
  ip netns delete "$netns" 2>/dev/null || true
  awk -v dir="$state/" 'index($2, dir) == 1 { print $2 }' /proc/mounts | sort -r | xargs -r -n1 umount -l 2>/dev/null || true
  rm -rf --one-file-system "$state"
}
