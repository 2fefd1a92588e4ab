# Kubernetes comes from conda-forge's linux-64 build. On Arm it runs under qemu-user, while etcd and Pods stay native.

tools=/var/tmp/scheduledjobs-cluster.tools
servers=$tools/kubernetes-$kubernetes_version
export PATH=$servers/wrappers:$tools/bin:$tools/debs/usr/bin:$tools/debs/usr/sbin:$PATH

# Go collects garbage less often. Under emulation that saves a quarter of the API server's time.
export GOGC=800 GOMEMLIMIT=4GiB

check() {
  [ -e /etc/debian_version ] && [ "$(id -u)" = 0 ] && command -v micromamba >/dev/null && return
  echo "No cluster can start here. Install and start Docker, with kind, kubectl and helm; or run as root on Debian, with micromamba." >&2
  return 1
}

emulator=
[ "$(uname -m)" = x86_64 ] || emulator="$tools/debs/usr/bin/qemu-x86_64-static -L $tools/debs/usr/x86_64-linux-gnu"

# Takes a folder, and packages of conda-forge to install in it.
install_x64() { CONDA_OVERRIDE_GLIBC=2.36 micromamba create -y -q -c conda-forge --platform linux-64 -p "$@"; }

# Takes an x86 program, and the path of a script to write that starts it.
wrap() {
  printf '#!/bin/sh\nexec %s %s "$@"\n' "$emulator" "$1" >"$2"
  chmod +x "$2"
}

# Daemons are unpacked under $tools, not installed: their packages would start services or replace Docker's containerd.
install_tools() {
  [ -e "$tools/bin/helm3" ] && return
  echo "Installing the cluster's tools under $tools"
  local daemons=(etcd-server containerd runc containernetworking-plugins busybox-static)
  [ -z "$emulator" ] || daemons+=(qemu-user-static libc6-amd64-cross)
  "$here/../apt.sh" iproute2 iptables libseccomp2 jq curl openssl buildah
  mkdir -p "$tools/bin" "$tools/debs"
  (cd "$tools/debs" && apt-get download -qq "${daemons[@]}" 2>/dev/null && for deb in *.deb; do dpkg -x "$deb" .; done)
  install_x64 "$tools/x64" kubernetes-client=1.34.3 kubernetes-helm=4.2.0
  for program in helm kubectl; do wrap "$tools/x64/bin/$program" "$tools/bin/$program"; done
  install_x64 "$tools/helm3" kubernetes-helm=3.19.0
  # Last, since it also marks the installation as complete.
  wrap "$tools/helm3/bin/helm" "$tools/bin/helm3"
}

install_servers() {
  [ -e "$servers/wrappers/kubelet" ] && return
  echo "Installing Kubernetes $kubernetes_version under $servers"
  install_x64 "$servers" "kubernetes-server=$kubernetes_version"
  mkdir -p "$servers/wrappers"
  for program in kube-apiserver kube-controller-manager kube-scheduler kubelet; do
    wrap "$servers/bin/$program" "$servers/wrappers/$program"
  done
}
