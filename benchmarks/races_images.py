"""Augmenting images, one shuffled epoch on two threads or workers.

The photos are scaled and cut from the two that scikit-learn ships. The large ones get grain, so
that their files are of a camera's size. OpenCV's resize does not antialias; the others' do.
"""

import math
import os
import random
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from registry import checks, enters, tally

PHOTOS = ("photos", "photos-pillow", "photos-large")
SIDE, BATCH, WORKERS, CLASSES = 224, 50, 2, 10
SIZES = [(500, 375), (375, 500), (500, 333), (640, 480), (400, 300)]


def photo_folder(data, workload):
    is_large = workload == "photos-large"
    folder = data / ("images-large" if is_large else "images-usual")
    if not (folder / "complete").exists():
        write_photos(folder, *((200, [(4000, 3000), (3000, 4000)]) if is_large else (4000, SIZES)))
    return folder


def write_photos(folder, count, sizes):
    from PIL import Image

    shipped = Path(find_spec("sklearn").origin).parent / "datasets" / "images"
    sources, rng = list(map(Image.open, sorted(shipped.glob("*.jpg")))), np.random.default_rng(0)
    first_files = []
    for number in range(count):
        path = folder / f"class{number % CLASSES}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        if number >= count // 20:
            path.write_bytes(first_files[number % len(first_files)].read_bytes())
            continue
        source, size = sources[number % len(sources)], sizes[rng.integers(len(sizes))]
        photo = source.resize(size, Image.BICUBIC, (*rng.integers(0, 150, 2), *source.size))
        if max(size) > 1000:
            grain = rng.integers(0, 13, (size[1], size[0], 1), np.uint8)
            photo = Image.fromarray(np.minimum(np.asarray(photo), 243) + grain)
        photo.save(path, quality=92, subsampling=2 if number % 3 == 0 or max(size) > 1000 else 0)
        first_files.append(path)
    (folder / "complete").touch()


def labelled_files(folder):
    return [(str(path), int(path.parent.name[-1])) for path in sorted(folder.glob("*/*.jpg"))]


def random_box(width, height):
    for _ in range(10):
        area = width * height * random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if across <= width and down <= height:
            left, top = random.randint(0, width - across), random.randint(0, height - down)
            return left, top, left + across, top + down
    return 0, 0, width, height


def photos_with(steps, data, workload):
    if workload == "photos-pillow":
        os.environ["FEEDLINE_JPEG"] = "pillow"
    from feedline import image
    from feedline.catalog import read_images

    folder, compose = photo_folder(data, workload), image.Compose(steps(image))
    return lambda: read_images(folder).shuffle().apply(compose)


@enters("feedline", *PHOTOS)
def _(data, workload):
    rows = photos_with(
        lambda m: [m.RandomResizedCrop(SIDE), m.RandomHorizontalFlip()], data, workload
    )
    return lambda: tally(rows().batch(BATCH))


@checks(*PHOTOS)
def _(data, workload):
    """Crops are random, so the pixels are judged on a plain resize."""
    from PIL import Image

    for row in photos_with(lambda m: [m.Resize((150, 170))], data, workload)().take(20):
        photo = Image.open(photo_folder(data, workload) / row["file_name"])
        wanted = np.asarray(photo.resize((170, 150), Image.BILINEAR), int)
        assert np.abs(row["image"] - wanted).mean() < 1.5, "far from Pillow's pixels"


class Augmented:
    """A dataset for PyTorch's DataLoader."""

    def __init__(self, rows, augment):
        self.rows, self.augment = rows, augment

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        image, label = self.rows[index]
        pixels = self.augment(image)
        return {
            "image": (pixels[:, ::-1] if random.random() < 0.5 else pixels).copy(),
            "label": label,
        }


def by_data_loader(rows, augment, size):
    from torch.utils.data import DataLoader

    loader = DataLoader(Augmented(rows, augment), size, shuffle=True, num_workers=WORKERS)
    return lambda: tally({"label": batch["label"].numpy()} for batch in loader)


@enters("torch", *PHOTOS)
def _(data, workload):
    from PIL import Image

    def augment(path):
        photo = Image.open(path).convert("RGB")
        return np.asarray(photo.crop(random_box(*photo.size)).resize((SIDE, SIDE), Image.BILINEAR))

    return by_data_loader(labelled_files(photo_folder(data, workload)), augment, BATCH)


@enters("dali", "photos", "photos-large")
def _(data, workload):
    from nvidia.dali import fn, pipeline_def

    @pipeline_def(batch_size=BATCH, num_threads=WORKERS, device_id=None)
    def steps():
        files, labels = fn.readers.file(file_root=str(folder), shuffle_after_epoch=True)
        crops = fn.decoders.image_random_crop(files, random_area=[0.08, 1.0])
        return fn.flip(
            fn.resize(crops, size=[SIDE, SIDE]), horizontal=fn.random.coin_flip()
        ), labels

    def batches():
        pipeline = steps()
        for _ in range(len(labelled_files(folder)) // BATCH):
            images, labels = (np.array(each.as_tensor()) for each in pipeline.run())
            yield {"image": images, "label": labels}

    folder = photo_folder(data, workload)
    return lambda: tally(batches())


@enters("opencv", "photos", "photos-large")
def _(data, workload):
    import cv2

    def augment(path):
        pixels = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
        left, top, right, bottom = random_box(pixels.shape[1], pixels.shape[0])
        pixels = cv2.resize(pixels[top:bottom, left:right], (SIDE, SIDE))
        return cv2.flip(pixels, 1) if random.random() < 0.5 else pixels

    def batch(rows):
        paths, labels = zip(*rows, strict=True)
        return {"image": np.stack(list(map(augment, paths))), "label": np.array(labels)}

    def job():
        rows = labelled_files(folder)
        random.shuffle(rows)
        with ThreadPoolExecutor(WORKERS) as pool:
            return tally(
                pool.map(batch, (rows[at : at + BATCH] for at in range(0, len(rows), BATCH)))
            )

    cv2.setNumThreads(0)
    folder = photo_folder(data, workload)
    return job


TINY, PADDING, TINY_BATCH = 32, 4, 128


def tiny_arrays():
    images = np.random.default_rng(0).integers(1, 256, (50_000, TINY, TINY, 3), np.uint8)
    return images, np.arange(len(images))


def tiny_batches(images, labels):
    from feedline.core import from_arrays
    from feedline.image import Compose, RandomCrop, RandomHorizontalFlip

    steps = Compose([RandomCrop(TINY, PADDING), RandomHorizontalFlip()])
    return lambda: (
        from_arrays({"image": images, "label": labels}).shuffle().apply(steps).batch(TINY_BATCH)
    )


def windows_of(images):
    padded = np.pad(images, [(0, 0), (PADDING, PADDING), (PADDING, PADDING), (0, 0)])
    return np.lib.stride_tricks.sliding_window_view(padded, (TINY, TINY, 3), (1, 2, 3))[:, :, :, 0]


@enters("feedline", "tiny-arrays")
def _(data, workload):
    batches = tiny_batches(*tiny_arrays())
    return lambda: tally(batches())


@checks("tiny-arrays")
def _(data, workload):
    images, labels = tiny_arrays()
    for batch in tiny_batches(images, labels)().take(4):
        for found, windows in zip(batch["image"], windows_of(images[batch["label"]]), strict=True):
            assert any((windows == each).all((2, 3, 4)).any() for each in (found, found[:, ::-1]))


@enters("numpy", "tiny-arrays")
def _(data, workload):
    def batches():
        order = rng.permutation(len(labels))
        for picks in np.split(order, range(TINY_BATCH, len(order), TINY_BATCH)):
            down, across = rng.integers(2 * PADDING + 1, size=(2, len(picks)))
            crops = windows_of(images[picks])[np.arange(len(picks)), down, across]
            flipped = rng.random(len(picks)) < 0.5
            crops[flipped] = crops[flipped, :, ::-1]
            yield {"image": crops, "label": labels[picks]}

    (images, labels), rng = tiny_arrays(), np.random.default_rng(0)
    return lambda: tally(batches())


@enters("torch", "tiny-arrays")
def _(data, workload):
    def augment(image):
        top, left = random.randint(0, 2 * PADDING), random.randint(0, 2 * PADDING)
        padded = np.zeros((TINY + 2 * PADDING, TINY + 2 * PADDING, 3), np.uint8)
        padded[PADDING:-PADDING, PADDING:-PADDING] = image
        return padded[top : top + TINY, left : left + TINY]

    return by_data_loader(list(zip(*tiny_arrays(), strict=True)), augment, TINY_BATCH)
