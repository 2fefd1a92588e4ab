# A cluster in Docker. kind writes only to $KUBECONFIG, which is this cluster's own file.

check() {
  for program in kind kubectl helm; do
    command -v $program >/dev/null || { echo "Docker is running, but $program is missing. Install kind, kubectl and helm." >&2; return 1; }
  done
}
install_tools() { :; }
up() { kind create cluster --name "$name" --wait 5m --image "kindest/node:v$kubernetes_version"; }
is_up() { kubectl get --raw /readyz &>/dev/null; }
run() { exec "$@"; }
outside() { exec "$@"; }
load() { kind load image-archive "$1" --name "$name"; }
kill_container() { docker exec "$name-control-plane" ctr --namespace k8s.io tasks kill --signal "$2" "$1"; }
drop_api_traffic() { docker exec "$name-control-plane" iptables "$1" INPUT --source "$2" --protocol tcp --dport 6443 --jump DROP; }

# Docker Desktop runs in a machine of its own, and names the host. On Linux the host is the gateway of kind's network.
host_address() {
  docker exec "$name-control-plane" sh -c \
    'getent ahostsv4 host.docker.internal || ip -4 route show default | cut -d " " -f 3' | awk 'NR == 1 { print $1 }'
}
down() { kind delete cluster --name "$name" --quiet; rm -rf "$state"; }

restart_api() {
  docker exec "$name-control-plane" sh -c 'crictl stop --timeout 0 $(crictl ps --quiet --name kube-apiserver)'
  for _ in $(seq 120); do is_up && return; sleep 1; done
  return 1
}
