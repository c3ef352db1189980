"""Tables to and from Ray Data. With this package installed, `executor="ray"` works too."""

from feedline.ray._from_ray import from_ray
from feedline.ray._to_ray import to_ray

__all__ = ["from_ray", "to_ray"]
