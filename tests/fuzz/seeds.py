"""Where each target starts, and the words that the fuzzer splices in."""

import json

_QUANTITIES = ["250m", "1.5Gi", "-.5", "5.", "+1e-3", "12E", "9Ei", "1e29", "0.0000000001", "43481n"]
_UNITS = [*"numkMGTPE", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "e+", "e-", "999999999", "\u00a0", "\u0663"]
_RESOURCES = [
    "cpu",
    "memory",
    "ephemeral-storage",
    "hugepages-2Mi",
    "nvidia.com_gpu",
    "nvidia.com/gpu",
    "pods",
]
_KEYS = ["request-", "limit-", "minimum-", "maximum-", "step-", "-fraction", "basis", "fit", "resize", "max-"]
_WORDS = [
    " + ",
    " per ",
    "%",
    "x request",
    "keep-ratio",
    "none",
    "share of ",
    "capacity",
    "numa-zone",
    "true",
]
_ENTRY = {
    "declared": {"requests": {"cpu": "50m", "memory": "1Gi"}, "limits": {"memory": "2Gi"}},
    "written": {"requests": {"cpu": "90m", "memory": "300Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
    "target": {"requests": {"cpu": "10m", "nvidia.com/gpu": "1"}},
}
_HISTORY = {"settings": "0a1b", "probation": {"since": 1767600000, "restarts": 0, "ready": True}}

SEEDS = {
    "quantities": _QUANTITIES,
    "fractions": ["0.05", "5%", "1/20", "2.5 %", "1 / 3", "5e-2", "0,05"],
    "formulas": [
        "100Mi + 1% + 8Mi per cpu",
        "500m per nvidia.com/gpu",
        "1e+3+2 per pods",
        "2x request",
        "4GB",
    ],
    "keys": [
        "request-cpu-fraction",
        "minimum-limit-hugepages-2Mi",
        "step-nvidia.com_gpu",
        "exclude-containers",
    ],
    "settings": [
        "request-cpu-fraction=5%\nlimit-memory=64Mi + 1Mi per pods\nmaximum-memory=1Gi\nminimum-cpu=100m",
        "a/request-cpu=1\nrequest-memory=2%\nlimit-cpu=keep-ratio\nlimit-memory=2x request\nstep-cpu=250m",
        "basis=share of nvidia.com/gpu\nlimit-cpu-fraction=0.9\nexclude-containers=b\nfit=true",
        "request-hugepages-2Mi=10%\nlimit-nvidia.com_gpu-fraction=1/2\nlimit-cpu=none",
    ],
    "records": [
        json.dumps({"version": 1, "containers": {"a": _ENTRY}}),
        json.dumps({"version": 1, "containers": {"b": _ENTRY, "": _ENTRY}, **_HISTORY}),
    ],
}
WORDS = [*_QUANTITIES, *_UNITS, *_RESOURCES, *_KEYS, *_WORDS, "null", "{}", "[]", "\\ud800", "1e999"]
