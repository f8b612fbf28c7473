"""Each target takes any text and raises if the product misreads it. None of them needs atheris."""

from tests.fuzz.seeds import SEEDS
from tests.fuzz.targets import logins, manifests, prometheus, sizing

_NAMES = vars(logins) | vars(manifests) | vars(prometheus) | vars(sizing)
TARGETS = {name: _NAMES[name] for name in SEEDS}
