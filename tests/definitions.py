"""The registry's metrics of counts, without those of a sweep's scores."""

from cmcore.metrics._define import DEFINITIONS

OF_COUNTS = {name: x for name, x in DEFINITIONS.items() if x.is_defined_for(None)}
