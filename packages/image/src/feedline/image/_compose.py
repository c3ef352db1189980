"""The transform that runs a list of steps on a column of images."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from feedline.core.extend import RowError, Transform, collated
from feedline.image._arguments import as_call, one_of, set_fields
from feedline.image._boxes import BOX_FORMATS, moved_boxes
from feedline.image._colour import Normalize
from feedline.image._inputs import Images
from feedline.image._plan import Plan
from feedline.image._rendering import rendered_images, rendered_masks
from feedline.image._step import Step
from feedline.samplers.keys import checked_seed, derive_key, uniforms
from feedline.schema import Block, DataError, Image, LabeledImage
from feedline.schema.errors import listing

_PHOTO, _MASK = Image(upright=True), LabeledImage(num_classes=256)


@dataclass(frozen=True, repr=False)
class Compose(Transform):
    """Decode, crop, resize and recolour a column of images, for `Dataset.apply`.

    The column may hold pixels, the bytes of image files, or their paths. Random steps depend
    only on the seed, the epoch and the row's position.

    Args:
        steps: What to do to each image, in order.
        column: The column of images, which the results replace.
        layout: "HWC" for height, width and channels; "CHW" puts the channels first.
        seed: It decides what the random steps draw.
        mask: A column of masks, which are cropped, resized and flipped as their images are.
        mask_fill: The class id of the padding that a mask gets.
        boxes: A column of boxes, which are moved likewise. A tuple names a field of a dict.
        box_format: "XYXY", "XYWH", "CXCYWH" or "YXYX", in pixels. With "REL_" in front, such as
            "REL_YXYX", the numbers are fractions of the image.
        root: The folder at which relative paths start. By default, the current one.
        on_error: "skip" leaves out the rows whose images cannot be used, and counts them in the
            dataset's `skipped`.

    Example:
        >>> import numpy as np
        >>> from feedline.core import from_arrays
        >>> from feedline.image import Compose, RandomCrop, RandomHorizontalFlip
        >>> rows = from_arrays({"image": np.zeros((100, 32, 32, 3), np.uint8)})
        >>> steps = Compose([RandomCrop(32, padding=4), RandomHorizontalFlip()], layout="CHW")
        >>> next(iter(rows.shuffle().apply(steps).batch(8)))["image"].shape
        (8, 3, 32, 32)
    """

    steps: Sequence[Step]
    column: str = "image"
    layout: Literal["HWC", "CHW"] = "HWC"
    seed: int | None = 0
    _: KW_ONLY
    mask: str | None = None
    mask_fill: float = 0
    boxes: str | tuple[str, ...] | None = None
    box_format: str | None = None
    root: str | os.PathLike[str] = ""
    on_error: Literal["raise", "skip"] = "raise"

    borrows_rows = True  # It only reads its columns, so `apply` need not copy them.

    def __post_init__(self) -> None:
        steps, seed = _checked_steps(self.steps), checked_seed(self.seed or 0)
        if self.boxes is not None:
            set_fields(self, box_format=one_of(self.box_format, "box_format", BOX_FORMATS))
        names = [name for name in (self.column, self.mask, *self._box_path[:1]) if name is not None]
        if len(set(names)) < len(names):
            raise ValueError(f"column, mask and boxes must differ, got {listing(names)}")
        set_fields(
            self,
            steps=steps,
            layout=one_of(self.layout, "layout", ("HWC", "CHW")),
            # Without a seed, the results are the same in each epoch, and may be cached.
            seed=seed if any(step._is_random for step in steps) else None,
            root=os.path.expanduser(self.root),
            input_columns=names,
            output_columns=names,
            encoded_columns=[name for name in (self.column, self.mask) if name is not None],
            skips_bad_rows=one_of(self.on_error, "on_error", ("raise", "skip")) == "skip",
        )

    @property
    def _box_path(self) -> tuple[str, ...]:
        return (self.boxes,) if isinstance(self.boxes, str) else tuple(self.boxes or ())

    def apply(self, block: Block, *keys: Any) -> Block:
        """Return the columns of images, masks and boxes, after the steps.

        Args:
            block: A dict of columns.
            keys: With random steps, an array with a random uint64 for each row.
        """
        if self.seed is not None and not keys:
            raise TypeError("random steps need a key for each row; use dataset.apply(compose)")
        with _in_column(self.column):
            images = Images(block[self.column], _PHOTO, os.fspath(self.root))
            plan = Plan(images.shapes)
            for number, step in enumerate(self.steps):
                step._add_to(plan, partial(_draw, keys, number))
            plan.require_bounded_sizes()
            has_one_size = images.has_one_size or any(step._fixes_size for step in self.steps)
            pixels = rendered_images(images, plan, self.layout == "CHW", has_one_size)
        results = {self.column: pixels}
        if self.mask is not None:
            with _in_column(self.mask):
                masks = Images(block[self.mask], _MASK, os.fspath(self.root), is_mask=True)
                results[self.mask] = rendered_masks(
                    masks, images, plan, self.mask_fill, has_one_size
                )
        if path := self._box_path:
            with _in_column(path[0]):
                results[path[0]] = self._with_boxes_moved(block[path[0]], path[1:], plan, images)
        return results

    def _with_boxes_moved(
        self, column: Any, path: tuple[str, ...], plan: Plan, images: Images
    ) -> Any:
        if not path:
            return moved_boxes(collated(column), str(self.box_format), plan, images.shapes)
        if not isinstance(column, dict) or path[0] not in column:
            raise DataError(
                f"it has no field {path[0]!r}. If it is JSON, declare its fields in types=."
            )
        return column | {path[0]: self._with_boxes_moved(column[path[0]], path[1:], plan, images)}

    def __repr__(self) -> str:
        return as_call(self)


def _checked_steps(given: Sequence[Step]) -> tuple[Step, ...]:
    if isinstance(given, Step):
        raise TypeError(f"Compose takes a list of steps: Compose([{given!r}])")
    steps = tuple(given)
    for step in steps:
        if not isinstance(step, Step):
            raise TypeError(
                f"{step!r} is not one of feedline.image's steps. Run your own code with map or "
                "apply, before or after Compose. For ToTensor, use Normalize(0, 1) and "
                "layout='CHW'."
            )
    if any(isinstance(step, Normalize) for step in steps[:-1]):
        raise ValueError("Normalize has to be the last step")
    return steps


def _draw(keys: tuple[Any, ...], step: int, count: int) -> NDArray[np.float64]:
    positions = np.asarray(keys[0], np.uint64) + np.arange(count, dtype=np.uint64)[:, None]
    numbers = uniforms(positions.view(np.int64).ravel(), derive_key("image", step))
    return numbers.reshape(count, -1)


@contextmanager
def _in_column(name: str) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        raise RowError(error.index, f"column {name!r}: {error}") from error
    except DataError as error:
        raise DataError(f"column {name!r}: {error}") from error
