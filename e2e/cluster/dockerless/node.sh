# containerd, the kubelet and the scheduler: what it takes to run Pods. Runs in $state.

node_ready() { api /api/v1/nodes/node | jq -e '.spec.taints == null and any(.status.conditions[]?; .type == "Ready" and .status == "True")' &>/dev/null; }

load_pause_image() {
  mkdir -p pause/bin
  cp "$tools/debs/bin/busybox" pause/bin/
  tar -C pause -cf pause/layer.tar bin
  # Like the real pause, a shell that waits reaps the orphans of a Pod that shares its processes.
  jq -n --arg script '/bin/busybox sleep 2147483647 & wait' \
    --arg arch "$(dpkg --print-architecture)" --arg layer "sha256:$(sha256sum <pause/layer.tar | cut -d' ' -f1)" \
    '{architecture: $arch, os: "linux", rootfs: {type: "layers", diff_ids: [$layer]},
      config: {Entrypoint: ["/bin/busybox", "sh", "-c", $script]}}' >pause/config.json
  echo '[{"Config": "config.json", "RepoTags": ["localhost/pause:1"], "Layers": ["layer.tar"]}]' >pause/manifest.json
  tar -C pause -cf - manifest.json config.json layer.tar | load -
}

start_node() {
  mkdir -p cni
  cat >cni/10-test.conflist <<JSON
{"cniVersion": "0.4.0", "name": "test", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
  "ipam": {"type": "host-local", "dataDir": "$state/ipam", "subnet": "10.88.0.0/24", "routes": [{"dst": "10.96.0.0/24"}]}}]}
JSON
  cat >containerd.toml <<TOML
version = 2
root = "$state/containerd"
state = "$state/containerd-run"
grpc.address = "$state/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
netns_mounts_under_state_dir = true
cni = { bin_dir = "$tools/debs/usr/lib/cni", conf_dir = "$state/cni" }
TOML
  cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$state/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
makeIPTablesUtilChains: false
podLogsDir: $state/pod-logs
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
YAML
  start containerd containerd --config containerd.toml
  await containerd test -S containerd.sock
  load_pause_image

  # The kubelet insists on these kernel settings. It sees copies of them, so the machine's own stay as they are.
  cat >kubelet.sh <<SH
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  copy=\$(mktemp -p $state); echo "\${setting#*=}" >"\$copy"; mount --bind "\$copy" "/proc/sys/\${setting%=*}"
done
{ cat /proc/cpuinfo; echo "cpu MHz : 2000.000"; } >cpuinfo # Arm lists no clock speed, and an x86 kubelet needs one
mount --bind cpuinfo /proc/cpuinfo
exec kubelet --config=kubelet.yaml --kubeconfig=kubeconfig --root-dir=$state/kubelet --cert-dir=$state/kubelet-pki \
  --hostname-override=node --node-ip=$node_ip
SH
  mkdir -p kubelet
  mount --bind kubelet kubelet
  mount --make-shared "$state/kubelet" # pod volumes mounted by the kubelet must reach containerd
  start kubelet unshare --mount --propagation unchanged sh -ec "mount --make-private /proc; . ./kubelet.sh"
  start scheduler kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0
  await kubelet node_ready
}
