"""Loads the few parts of `kubernetes` that we use, without the rest.

Its two `__init__` files import the blocking client with `requests`, OAuth and websockets: 8 MiB and 0.15 s.
Empty packages stand in for them during our imports only, so anyone else's `import kubernetes` is whole.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

_stand_ins: list[str] = []
_path = None
try:
    for _name in ("kubernetes", "kubernetes.aio") if "kubernetes" not in sys.modules else ():
        if _spec := PathFinder.find_spec(_name, _path):
            sys.modules[_name], _path = module_from_spec(_spec), _spec.submodule_search_locations
            _stand_ins.append(_name)
    from kubernetes.aio.client import ApiClient, Configuration
    from kubernetes.aio.config import kube_config, load_incluster_config
finally:
    for _name in _stand_ins:
        del sys.modules[_name]

__all__ = ["ApiClient", "Configuration", "kube_config", "load_incluster_config"]
