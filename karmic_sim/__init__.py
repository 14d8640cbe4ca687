"""Monte Carlo studies of binary classifiers that are tuned to a metric.

Names load on first use, so that importing the package, on the driver or on a worker, costs
nothing for the parts that are not used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name != "__version__"]
