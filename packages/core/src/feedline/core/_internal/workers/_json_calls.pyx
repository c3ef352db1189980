"""Calling a function on a row that has `Json` values, where plainly none of them comes out."""


cdef class RowCall:
    """Any other result goes to `keep`, with the row as it was before the call."""

    cdef object function, keep
    cdef frozenset json_names

    def __init__(self, function, frozenset json_names not None, keep):
        self.function, self.json_names, self.keep = function, json_names, keep

    def __call__(self, dict row not None, *others):
        before = row.copy()
        result = self.function(row, *others) if others else self.function(row)
        if type(result) is not dict:
            return self.keep(result, before)
        for name, value in (<dict>result).items():
            if isinstance(value, (dict, list)) or name in self.json_names:
                return self.keep(result, before)
        return result
