"""SizingPolicies as people type them, for the file reader and for a real API server."""

HEAD = "apiVersion: nodeshare.io/v1alpha1\nkind: SizingPolicy\nmetadata: {name: sizes}\n"
SPEC = "spec:\n  selector: {matchLabels: {app: agent}}\n  settings: {request-cpu: 1%}\n"
GOOD = HEAD + SPEC


def with_override(text):
    return f"{GOOD}  overrides:\n  - {text}\n"


def with_selector(text):
    return GOOD.replace("{matchLabels: {app: agent}}", text)


ACCEPTED = {
    "plain": GOOD,
    "unquoted values": GOOD.replace("request-cpu: 1%", "request-cpu-fraction: 0.05, fit: true"),
    "keys with nothing after them": GOOD + "  containers:\n  overrides:\n",
    "a setting with nothing after it": GOOD.replace("1%", "1%, maximum-cpu: "),
    "a key twice": GOOD + "  settings: {request-cpu: 2%}\n",
    "an override": with_override("{nodeSelector: {matchLabels: {pool: gpu}}, settings: {request-cpu: 1}}"),
    "expressions beside no labels": with_override(
        "nodeSelector: {matchLabels: {}, matchExpressions: [{key: pool, operator: Exists}]}"
    ),
    "as kubectl get prints it": GOOD.replace("sizes", "sizes, generation: 2, creationTimestamp: null")
    + "status: {observedGeneration: 2}\n",
}

REFUSED = {
    "a pod's nodeSelector": (
        with_override("nodeSelector: {pool: gpu}"),
        ":8: spec.overrides[0].nodeSelector has no field 'pool': labels go under matchLabels, "
        "as in matchLabels: {pool: gpu}",
    ),
    "a Service's selector": (with_selector("{app: agent}"), ":5: spec.selector has no field 'app': labels"),
    "a label beside matchLabels": (with_selector("{matchLabels: {a: b}, c: d}"), "has no field 'c'"),
    "matchLabel": (with_selector("{matchLabel: {app: agent}}"), "did you mean matchLabels?"),
    "setting": (
        GOOD.replace("settings", "setting"),
        ":6: spec has no field 'setting': did you mean settings?",
    ),
    "selectors": (GOOD.replace("selector", "selectors"), "did you mean selector?"),
    "a setting in spec": (GOOD + "  maximum-cpu: 1\n", "its fields are selector, settings, containers"),
    "overrides beside spec": (GOOD + "overrides: []\n", ":7: a SizingPolicy has no field 'overrides'"),
    "namespce": (GOOD.replace("sizes", "sizes, namespce: a"), "did you mean namespace?"),
    "a name with capitals": (GOOD.replace("sizes", "My_Sizes"), "metadata.name should be"),
    "no spec": (HEAD, "a SizingPolicy needs spec"),
    "no selector": (HEAD + "spec: {settings: {}}\n", "spec needs selector"),
    "no nodeSelector": (with_override("settings: {request-cpu: 1}"), "spec.overrides[0] needs nodeSelector"),
    "nothing after nodeSelector": (with_override("nodeSelector:"), "spec.overrides[0] needs nodeSelector"),
    "value for values": (
        with_selector("{matchExpressions: [{key: a, operator: In, value: [b]}]}"),
        "did you mean values?",
    ),
    "Gt": (
        with_override("nodeSelector: {matchExpressions: [{key: a, operator: Gt, values: ['1']}]}"),
        "is 'Gt', but should be one of In, NotIn",
    ),
    "no key": (with_selector("{matchExpressions: [{key: '', operator: Exists}]}"), "matchExpressions[0].key"),
    "65 expressions": (
        with_selector(f"{{matchExpressions: [{'{key: a, operator: Exists}, ' * 65}]}}"),
        "has more than 64 entries",
    ),
    "an unquoted label": (with_selector("{matchLabels: {version: 1}}"), "is unquoted"),
    "containers as a list": (GOOD + "  containers: [{name: a}]\n", "containers is a list"),
    "another version": (
        GOOD.replace("v1alpha1", "v1"),
        ":1: this should be 'apiVersion: nodeshare.io/v1alpha1'",
    ),
    "another domain": (GOOD.replace("nodeshare.io", "nodeshare.com"), "'apiVersion: nodeshare.io/v1alpha1'"),
}
"""With a part of the reader's message."""

BAD_SETTINGS = {
    "an empty selector": with_selector("{}"),
    "an empty nodeSelector": with_override("nodeSelector: {}"),
    "empty matchLabels": with_override("nodeSelector: {matchLabels: {}}"),
    "In without values": with_selector("{matchExpressions: [{key: a, operator: In}]}"),
}
"""The API server refuses these too, but a file that holds one opens."""
