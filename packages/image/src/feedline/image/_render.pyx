"""The loop that takes each image of a block through a plan, without the GIL."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t
from libcpp.vector cimport vector

import os

import numpy as np

cnp.import_array()

cdef extern from "render.h" namespace "feedline" nogil:
    enum: UINT8, UINT16, FLOAT32, PORTABLE_LANES, AVX2_LANES

    int most_lanes()

    struct Axis:
        pass

    struct Sampling:
        int filter, padding_mode
        bint antialias

    struct Pass:
        const Axis* axes
        Sampling sampling
        const uint8_t* fill
        const float* amounts
        const int64_t* order

    struct Input:
        const uint8_t* data
        int64_t jpeg_bytes, height, width
        int channels, orientation, reduction

    cppclass Renderer:
        vector[Pass] passes
        int depth, value_bytes
        const float* mean
        const float* deviation
        bint channels_first
        int lanes
        bint render(int64_t row, Input input, uint8_t* out) except +

cdef dict LANES = {"portable": PORTABLE_LANES, "avx2": AVX2_LANES}
lanes = LANES.get(os.environ.get("FEEDLINE_SIMD"), most_lanes())
cdef dict DEPTHS = {np.dtype(np.uint16): UINT16, np.dtype(np.float32): FLOAT32}


def render(
    images,
    passes,
    const int64_t[::1] reductions,
    const float[:, ::1] normalization,
    bint channels_first,
    cnp.ndarray out not None,
    const int64_t[::1] offsets,
):
    """Write row `i` of `images`, after `passes`, into the flat array `out` from `offsets[i]` on.

    A JPEG file is decoded at 1 / `reductions[i]` of its size. `normalization` is `None`, or has
    the means and then the deviations of four channels.
    """
    cdef Renderer renderer
    renderer.depth = DEPTHS.get(images.dtype, UINT8)
    renderer.value_bytes = images.dtype.itemsize
    renderer.channels_first, renderer.lanes = channels_first, min(<int>lanes, most_lanes())
    if normalization is not None:
        renderer.mean, renderer.deviation = &normalization[0, 0], &normalization[1, 0]
    for each in passes:
        renderer.passes.push_back(native_pass(each))

    cdef vector[Input] inputs = native_inputs(images, reductions)
    cdef Py_ssize_t row, item_bytes = cnp.PyArray_ITEMSIZE(out)
    cdef uint8_t* target
    cdef Input* image
    cdef cnp.ndarray pixels
    with nogil:
        for row in range(<Py_ssize_t>inputs.size()):
            image, target = &inputs[row], <uint8_t*>out.data + offsets[row] * item_bytes
            if image.data and renderer.render(row, image[0], target):
                continue
            with gil:
                pixels, image.orientation, image.reduction = images.decode(row, reductions[row])
            image.data, image.jpeg_bytes = <uint8_t*>pixels.data, 0
            renderer.render(row, image[0], target)


cdef Pass native_pass(packed) except *:
    """It points into `packed`, which the caller keeps."""
    cdef const int64_t[:, :, ::1] axes = packed.axes
    cdef const uint8_t[::1] fill = packed.fill
    cdef const float[:, ::1] amounts = packed.amounts
    cdef const int64_t[:, ::1] order = packed.order
    cdef Pass result
    result.axes, result.fill = <const Axis*>&axes[0, 0, 0], &fill[0]
    result.sampling = Sampling(packed.filter, packed.padding_mode, packed.antialias)
    result.amounts = NULL
    result.order = NULL
    if amounts is not None:
        result.amounts = &amounts[0, 0]
        result.order = &order[0, 0]
    return result


cdef vector[Input] native_inputs(images, const int64_t[::1] reductions) except *:
    """An input with no data is one that `images.decode` has to give."""
    cdef const int64_t[:, ::1] shapes = images.shapes
    cdef const int64_t[::1] orientations = images.orientations
    cdef object values = images.values
    cdef const int64_t[::1] places = images.places
    cdef vector[Input] inputs
    cdef Input image
    cdef Py_ssize_t row
    for row in range(shapes.shape[0]):
        image = Input(NULL, 0, shapes[row, 0], shapes[row, 1], shapes[row, 2], 1, 1)
        if isinstance(values, cnp.ndarray):
            if not 0 <= places[row] < len(values):
                raise IndexError(f"there is no image {places[row]} among {len(values)}")
            image.data = <uint8_t*>cnp.PyArray_GETPTR1(<cnp.ndarray>values, places[row])
        elif isinstance(value := values[row], cnp.ndarray):
            image.data = <uint8_t*>(<cnp.ndarray>value).data
        elif value is not None:
            image.data, image.jpeg_bytes = <bytes?>value, len(value)
            image.orientation, image.reduction = orientations[row], reductions[row]
        inputs.push_back(image)
    return inputs
