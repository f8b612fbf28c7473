apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
makeIPTablesUtilChains: false
resolvConf: ""
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
# For /metrics/cadvisor, inside the guest.
readOnlyPort: 10255
# An emptyDir past its limit gets its pod evicted within seconds, not minutes.
volumeStatsAggPeriod: 5s
