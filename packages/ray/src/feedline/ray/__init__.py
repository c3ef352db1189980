"""Tables to and from Ray Data. With this package installed, `executor="ray"` works too."""

from feedline.ray._data import from_ray, to_ray

__all__ = ["from_ray", "to_ray"]
