# Shares of the node with bounds, split by declared value. The totals are nodeshare's; the last container
# takes what rounding leaves. It writes no annotations and knows no other setting.
package system

pod := input.request.object

required := pod.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution

allocatable := data.nodes[required.nodeSelectorTerms[0].matchFields[0].values[0]]

suffix := {"cpu": "m", "memory": "Mi"}

# Millicores or bytes.
amount("cpu", text) := round(units.parse(text) * 1000)

amount("memory", text) := units.parse(text)

unit := {"cpu": 1, "memory": 1048576}

setting(words) := pod.metadata.annotations[concat("", ["nodeshare.io/", concat("-", words)])]

budget(word, resource) := floor(min([max([share, low]), high]) / unit[resource]) if {
	millionths := round(to_number(setting([word, resource, "fraction"])) * 1000000)
	share := floor((amount(resource, allocatable[resource]) * millionths) / 1000000)
	low := amount(resource, setting(["minimum", resource]))
	high := amount(resource, setting(["maximum", resource]))
}

patch contains operation if {
	some side, word in {"requests": "request", "limits": "limit"}
	some resource in ["cpu", "memory"]
	total := budget(word, resource)
	weights := [amount(resource, container.resources[side][resource]) | some container in pod.spec.containers]
	whole := sum(weights)
	parts := [floor((total * weight) / whole) | some weight in array.slice(weights, 0, count(weights) - 1)]
	some index, value in array.concat(parts, [total - sum(parts)])
	operation := {
		"op": "add",
		"path": sprintf("/spec/containers/%d/resources/%s/%s", [index, side, resource]),
		"value": sprintf("%d%s", [value, suffix[resource]]),
	}
}

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {
		"uid": input.request.uid,
		"allowed": true,
		"patchType": "JSONPatch",
		"patch": base64.encode(json.marshal(patch)),
	},
}
