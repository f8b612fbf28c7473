# Runs in the guest at boot. Its addresses exist only inside QEMU, which hands 10.0.2.100 to the API server on loopback.
set -eu
modprobe -a overlay veth
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
ip route add default via 10.0.2.2

port=$(sed 's/.*127.0.0.1:\([0-9]*\).*/\1/' /mnt/kubeconfig)
socat "TCP-LISTEN:$port,bind=127.0.0.1,fork,reuseaddr,nodelay" TCP:10.0.2.100:443,nodelay &
socat UNIX-LISTEN:/run/apiserver.sock,fork TCP:10.0.2.100:443,nodelay &

mkdir -p /run/gates /run/kubelet.d /run/systemd/system /etc/cni/net.d
echo '{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "veth"}]}' >/etc/cni/net.d/pods.conflist
systemd-run --unit=runtime --property=Delegate=yes --property=KillMode=process containerd --config=/mnt/containerd.toml
until [ -S /run/containerd/containerd.sock ]; do sleep 0.5; done
ctr --namespace=k8s.io images import /mnt/busybox.tar
cat >/run/systemd/system/kubelet.service <<END
[Service]
ExecStart=/mnt/kubelet --config=/mnt/kubelet.yaml --config-dir=/run/kubelet.d --kubeconfig=/mnt/kubeconfig --node-ip=10.0.2.15
END
systemctl start kubelet

# Each line from the harness is a script in base64. The answer is its output, a NUL and its exit code.
exec 3<>/dev/virtio-ports/shell
while read -r script <&3; do
  code=0
  echo "$script" | base64 -d | sh -e >&3 2>&1 || code=$?
  printf '\0%s\n' "$code" >&3
done
