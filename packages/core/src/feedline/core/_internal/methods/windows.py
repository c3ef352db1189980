"""Windows over time series."""

from feedline.core._internal.methods.base import D, DatasetBase


class WindowMethods(DatasetBase[D]):
    pass
