#!/bin/bash
# Process 1 of a node, which has namespaces of its own of every kind but users. What belongs to the whole machine is
# hidden or read-only here, so the kubelet changes nothing outside.
set -euo pipefail
name=$1 system=$2 state=$3 programs=$4 address=$5 gateway=$6

root=$state/root
mkdir -p "$state"/{root,upper,work,kubelet}
mount -t overlay overlay -o "lowerdir=$system,upperdir=$state/upper,workdir=$state/work" "$root"

share() {
    mkdir -p "$root$2"
    mount --bind -o "$3" "$1" "$root$2"
}
# An overlay cannot hold the containers' own overlays.
share "$state/containerd" /var/lib/containerd rw
share "$state/kubelet" /var/lib/kubelet rw
share "$state/config" /etc/node ro
share "$programs" /usr/local/bin ro
mount -t tmpfs tmpfs "$root/run"

mount -t proc proc "$root/proc"
mount --bind "$root/proc/sys/net" "$root/proc/sys/net"
mount --rbind "$root/proc/sys" "$root/proc/sys"
mount -o remount,bind,ro "$root/proc/sys"
# The kubelet insists on setting these, so it gets plain files to set.
for setting in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}; do
    [[ -e /proc/sys/$setting ]] || continue
    echo 0 >"$root/run/${setting##*/}"
    mount --bind "$root/run/${setting##*/}" "$root/proc/sys/$setting"
done
mount -t sysfs -o ro sysfs "$root/sys"

mount -t tmpfs -o mode=755 tmpfs "$root/dev"
cp -a /dev/{null,zero,full,random,urandom,tty} "$root/dev"
cp -a /dev/null "$root/dev/kmsg"
mkdir "$root"/dev/{pts,shm}
mount -t devpts -o newinstance,ptmxmode=0666 devpts "$root/dev/pts"
ln -s pts/ptmx "$root/dev/ptmx"
ln -s /proc/self/fd "$root/dev/fd"

cgroups=$root/sys/fs/cgroup
if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
    mount -t cgroup2 cgroup2 "$cgroups"
    # Only a group without processes can hand its controllers down.
    mkdir "$cgroups/init"
    echo 0 >"$cgroups/init/cgroup.procs"
    sed -E 's/([^ ]+)/+\1/g' "$cgroups/cgroup.controllers" >"$cgroups/cgroup.subtree_control"
else
    mount -t tmpfs tmpfs "$cgroups"
    while IFS=: read -r _ controllers _; do
        [[ $controllers ]] || continue
        mkdir "$cgroups/${controllers#name=}"
        mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "$cgroups/${controllers#name=}"
    done </proc/self/cgroup
fi

cd "$root"
pivot_root . mnt
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
hash -r
umount --lazy /mnt
mount --make-rshared /

hostname "$name"
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
: >/etc/resolv.conf
until ip link show eth0 >/dev/null 2>&1; do sleep 0.05; done
ip link set lo up
ip address add "$address/24" dev eth0
ip link set eth0 up
ip route add default via "$gateway"
echo 1 >/proc/sys/net/ipv4/ip_forward

containerd --config /etc/node/containerd.toml &
ctr version >/dev/null
kube-proxy --config /etc/node/kube-proxy.json &
kubelet --config /etc/node/kubelet.json --kubeconfig /etc/node/kubeconfig --node-ip "$address" \
    --node-labels "pool=real,topology.kubernetes.io/zone=$name" &
wait -n
