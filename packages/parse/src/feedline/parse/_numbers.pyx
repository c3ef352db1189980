"""Cells as numbers: the vector kernel takes the plain ones, the general parser the rest."""

from libc.math cimport NAN, fabs, isinf
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from feedline.parse._cells cimport (
    GROUPED, INEXACT, LEADING_ZERO, NONE, OUT_OF_RANGE, WRONG_TYPE, Cells, Problem, strip,
)
from feedline.parse._convert cimport Converter, Target
from feedline.parse._decimal cimport (
    FRACTIONAL, INFINITE, NOT_A_NUMBER, WHOLE, float_keeps_digits, is_digit, is_float_tie,
    is_past_doubles, read_decimal, read_plain_decimals, spells, to_double, to_float, to_magnitude,
)
from feedline.parse.simd cimport (
    BATCH_CELLS, PADDING, SHAPE_EMPTY, SHAPE_FRACTION, SHAPE_LEADING_ZERO, SHAPE_MARK, SHAPE_OTHER,
    kernels,
)

import numpy as np

ctypedef fused Integer:
    int8_t
    int16_t
    int32_t
    int64_t

# By digits after the mark, the least value with more than seven digits. Long cells count as 15.
cdef double[16] SEVEN_DIGITS = [10.0 ** (7 - fraction) for fraction in range(15)] + [0]


cdef class Marks:
    """The decimal mark and the thousands separator."""

    def __init__(self, dialect):
        self.decimal, self.thousands = ord(dialect.decimal), dialect.thousands.encode()
        self.doubts_points = dialect.doubts_points

    cdef void read(
        self, const uint8_t* text, const uint8_t* end, uint8_t* scratch, Decimal* number
    ) noexcept nogil:
        # Scandinavian locales and typeset tables write the minus sign U+2212.
        if end - text > 3 and not memcmp(text, b"\xe2\x88\x92", 3) and is_digit(text[3]):
            self.read(text + 3, end, scratch, number)
            number.negative = True
            return
        read_decimal(text, end, self.decimal, number)
        cdef size_t gap = self.thousands.size(), size = 0, group = 0, groups = 0
        if number.form != NOT_A_NUMBER or not gap or end - text > SCRATCH_BYTES - 8:
            return
        memset(scratch, 0, SCRATCH_BYTES)
        # The last group has three digits; those before it may have two, as in 12,34,567.
        while text < end and (is_digit(text[0]) or text < number.start):
            scratch[size] = text[0]
            size, group, text = size + 1, group + is_digit(text[0]), text + 1
            if <size_t>(end - text) > gap and not memcmp(text, self.thousands.data(), gap):
                if not (2 if groups else 1) <= group <= 3:
                    return
                text, group, groups = text + gap, 0, groups + 1
        if group != 3 or number.start[0] == c"0":
            return
        memcpy(scratch + size, text, end - text)
        read_decimal(scratch, scratch + size + (end - text), self.decimal, number)


cdef class NumberConverter(Converter):
    """Reads each cell as the type `declared`, and stores it as `dtype`.

    Integers must lie within `limits`. A `guessed` type came from a sample, so a cell that it would
    round is a problem; with `keeps_codes`, so is one with a leading zero. With `truths`, floats
    take true and false as 1 and 0.
    """

    cdef Marks marks
    cdef bint whole, narrow, to_floats, guessed, checks_digits, checks_values, truths
    cdef uint64_t most_below_zero, most
    cdef double low, high, gap
    cdef uint8_t unusual

    def __init__(
        self, declared, dtype, marks, gaps, default=None, limits=None, bint guessed=False,
        bint keeps_codes=False, bint truths=False,
    ):
        super().__init__(dtype, gaps, default)
        declared = np.dtype(declared)
        self.marks, self.guessed, self.truths = marks, guessed, truths
        self.whole, self.to_floats = declared.kind != "f", self.dtype.kind == "f"
        self.narrow = not self.whole and 4 in (declared.itemsize, self.itemsize)
        self.checks_digits = guessed and declared == np.float32
        if self.dtype.char not in ("bBhHiIlLqQfd" if self.whole else "fd"):
            raise TypeError(f"{declared} cells cannot be stored as {self.dtype}")
        self.unusual = SHAPE_OTHER | (SHAPE_LEADING_ZERO if keeps_codes else 0)
        if self.marks.doubts_points:
            self.unusual |= SHAPE_MARK
        if self.whole:
            ranges = [np.iinfo(t) for t in (declared, self.dtype) if t.kind != "f"]
            low = max([r.min for r in ranges] + list(limits or ())[:1])
            high = min([r.max for r in ranges] + list(limits or ())[1:])
            self.most_below_zero, self.most, self.low, self.high = -low, high, low, high
            self.unusual |= SHAPE_MARK
        self.checks_values = (
            self.checks_digits or not self.gaps.numbers.empty()
            or (self.whole and (self.low > -1e15 or self.high < 1e15))
        )
        if default is None or (self.whole and abs(int(default)) > 1LL << 53):
            self.unusual |= SHAPE_EMPTY
        else:
            self.gap = np.array(default, dtype)

    cdef bint convert(self, const Cells& cells, const Target& target) noexcept nogil:
        cdef double[BATCH_CELLS + PADDING] values
        cdef uint8_t[BATCH_CELLS + PADDING] shapes
        cdef size_t count = cells.count, i
        cdef uint8_t unusual = self.unusual, bad = NONE
        cdef uint8_t seen = read_plain_decimals(
            cells, self.marks.decimal, self.gap, not self.whole, values, shapes
        )
        if self.store(values, count, target.values) or self.checks_values:
            for i in range(count):
                if self.needs_care(values[i], shapes[i]):
                    shapes[i], seen = SHAPE_OTHER, SHAPE_OTHER
        if not seen & unusual:
            return False
        memset(target.problems, NONE, count)
        for i in range(count):
            if shapes[i] & unusual:
                target.problems[i] = self.convert_cell(
                    cells.text + cells.starts[i], cells.text + cells.ends[i],
                    target.values + i * self.itemsize,
                )
                bad |= target.problems[i]
        return bad

    cdef inline bint needs_care(self, double value, uint8_t shape) noexcept nogil:
        cdef uint64_t bits
        memcpy(&bits, &value, 8)
        if not self.gaps.numbers.empty():
            if fabs(value) >= 2.0 ** 53 or self.gaps.match_value(value):
                return True
        if self.whole:
            return (value < self.low) | (value > self.high)
        cdef bint many_digits = fabs(value) >= SEVEN_DIGITS[shape & SHAPE_FRACTION]
        return (self.narrow & is_float_tie(bits)) | (self.checks_digits & many_digits)

    cdef inline bint store(self, const double* values, size_t count, char* out) noexcept nogil:
        """Returns whether a value lay halfway between two floats."""
        cdef float[BATCH_CELLS] floats
        cdef bint tie = False
        cdef size_t i
        if self.to_floats and self.itemsize == 4:
            tie = kernels.to_floats(values, count, <float*>out)
        elif self.narrow:
            tie = kernels.to_floats(values, count, floats)
            for i in range(count):
                (<double*>out)[i] = floats[i]
        elif self.to_floats:
            memcpy(out, values, 8 * count)
        elif self.itemsize == 8:
            store_integers(values, count, <int64_t*>out)
        elif self.itemsize == 4:
            store_integers(values, count, <int32_t*>out)
        elif self.itemsize == 2:
            store_integers(values, count, <int16_t*>out)
        else:
            store_integers(values, count, <int8_t*>out)
        return tie

    cdef Problem convert_cell(
        self, const uint8_t* text, const uint8_t* end, char* out
    ) noexcept nogil:
        cdef uint8_t[SCRATCH_BYTES] scratch
        strip(&text, &end)
        cdef Decimal number
        self.marks.read(text, end, scratch, &number)
        if number.form == NOT_A_NUMBER or not self.gaps.words.words.empty():
            if self.gaps.match(text, end):
                return self.fill_gap(out)
            if number.form == NOT_A_NUMBER:
                return WRONG_TYPE if self.whole else self.put_word(text, end, out)
        if not self.gaps.numbers.empty() and self.gaps.match_value(to_double(&number)):
            return self.fill_gap(out)
        if self.unusual & SHAPE_LEADING_ZERO and number.leading_zero:
            return LEADING_ZERO
        if self.marks.doubts_points and could_be_grouped(number.start, end):
            return GROUPED
        return self.put_integer(&number, out) if self.whole else self.put_real(&number, out)

    cdef inline Problem put_word(
        self, const uint8_t* text, const uint8_t* end, char* out
    ) noexcept nogil:
        if spells(text, end, b"nan"):
            return self.put_float(NAN, out)
        if self.truths and spells(text, end, b"true"):
            return self.put_float(1, out)
        if self.truths and spells(text, end, b"false"):
            return self.put_float(0, out)
        return WRONG_TYPE

    cdef inline Problem put_integer(self, const Decimal* number, char* out) noexcept nogil:
        cdef uint64_t size = 0
        cdef int found = to_magnitude(number, &size)
        if found == FRACTIONAL:
            return WRONG_TYPE
        if found != WHOLE or size > (self.most_below_zero if number.negative else self.most):
            return OUT_OF_RANGE
        if not self.to_floats:
            size = 0 - size if number.negative else size
            memcpy(out, &size, self.itemsize)
        elif self.itemsize == 4:
            (<float*>out)[0] = -<float>size if number.negative else <float>size
        else:
            (<double*>out)[0] = -<double>size if number.negative else <double>size
        return NONE

    cdef inline Problem put_real(self, const Decimal* number, char* out) noexcept nogil:
        cdef double value = to_double(number)
        if self.guessed and is_past_doubles(number):
            return INEXACT
        if self.checks_digits and number.digits > 9999999 and not float_keeps_digits(number, value):
            return INEXACT
        if self.narrow:
            value = to_float(number, value)
        if isinf(value) and number.form != INFINITE:
            return OUT_OF_RANGE
        return self.put_float(value, out)

    cdef inline Problem put_float(self, double value, char* out) noexcept nogil:
        if self.itemsize == 4:
            (<float*>out)[0] = <float>value
        else:
            (<double*>out)[0] = value
        return NONE


cdef inline void store_integers(const double* values, size_t count, Integer* out) noexcept nogil:
    cdef size_t i
    for i in range(count):
        out[i] = <Integer><int64_t>values[i]
