"""In a pod, `serve` imports these to find its ServiceAccount. A measured replica must pay for them too."""

import kubernetes.aio.client
import kubernetes.aio.config  # noqa: F401
