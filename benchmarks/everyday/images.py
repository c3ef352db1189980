"""Folders of images and the steps of `Compose`, beside OpenCV on a thread for each CPU.

OpenCV's bilinear resize does not antialias, so feedline's is told not to either.
"""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from jobs import job
from record_files import shards
from webdataset import WebDataset

from feedline import image
from feedline.catalog import read_images
from feedline.core import from_arrays, read

BATCH, CLASSES, SIDE = 32, 10, 96
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
photo_job, icon_job = partial(job, large_rows=1000), partial(job, large_rows=10_000)
OPTIONS = {".png": [cv2.IMWRITE_PNG_COMPRESSION, 6], ".webp": [cv2.IMWRITE_WEBP_QUALITY, 80]}
"""What most programs write. OpenCV's own defaults give unusual files."""

cv2.setNumThreads(0)


@cache
def pictures(height, width):
    """Return 50 pictures, cut from the two photos that scikit-learn ships."""
    shipped = sorted(Path(find_spec("sklearn").origin).parent.glob("datasets/images/*.jpg"))
    photos = [cv2.imread(str(path)) for path in shipped]
    cuts = [photos[number % 2][3 * number :, 5 * number :] for number in range(50)]
    return np.stack(
        [cv2.resize(cut, (width, height), interpolation=cv2.INTER_AREA) for cut in cuts]
    )


@cache
def folder_of(orders, suffix, height, width):
    folder = orders.folder / f"{suffix[1:]}-{height}"
    files = [
        cv2.imencode(suffix, each, OPTIONS.get(suffix, []))[1].tobytes()
        for each in pictures(height, width)
    ]
    for row in range(orders.rows):
        path = folder / f"class{row % CLASSES}" / f"{row}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(files[row % len(files)])
    return folder


def labelled_files(folder):
    """This is what torchvision's ImageFolder does."""
    return [
        (os.path.join(parent, name), label)
        for label, top in enumerate(sorted(os.listdir(folder)))
        for parent, _, names in sorted(os.walk(folder / top))
        for name in sorted(names)
        if name.lower().endswith((".jpg", ".png", ".webp"))
    ]


def on_threads(rows, function):
    """Yield shuffled batches of `function(image)` and labels, for pairs of an image and a label."""

    def batch(start):
        images, labels = zip(*rows[start : start + BATCH], strict=True)
        return {"image": np.stack(list(map(function, images))), "label": np.array(labels)}

    random.shuffle(rows := list(rows))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield from pool.map(batch, range(0, len(rows), BATCH))


def decoded(path):
    return cv2.imread(path, cv2.IMREAD_COLOR_RGB)


def normalized(pixels):
    planes = pixels.transpose(2, 0, 1).astype(np.float32, order="C")
    planes *= 1 / (255 * STD[:, None, None])
    planes -= (MEAN / STD)[:, None, None]
    return planes


@icon_job
def list_images(orders):
    folder = folder_of(orders, ".png", 32, 32)
    return {
        "feedline": lambda: len(read_images(folder)),
        "os.walk": lambda: len(labelled_files(folder)),
    }


def whole_files(orders, suffix, height, width):
    folder = folder_of(orders, suffix, height, width)
    return {
        "feedline": lambda: read_images(folder, shape=(height, width, 3)).shuffle().batch(BATCH),
        "opencv": lambda: on_threads(labelled_files(folder), decoded),
    }


@photo_job
def decode_jpeg(orders):
    return whole_files(orders, ".jpg", 240, 320)


@icon_job
def decode_small_jpeg(orders):
    return whole_files(orders, ".jpg", 32, 32)


@photo_job
def decode_png(orders):
    return whole_files(orders, ".png", 120, 160)


@icon_job
def decode_small_png(orders):
    return whole_files(orders, ".png", 32, 32)


@photo_job
def decode_webp(orders):
    return whole_files(orders, ".webp", 120, 160)


@photo_job
def evaluate_on_photos(orders):
    def with_opencv(path):
        return normalized(cv2.resize(decoded(path), (170, 128))[8:120, 29:141])

    folder = folder_of(orders, ".jpg", 240, 320)
    steps = [image.Resize(128, antialias=False), image.CenterCrop(112), image.Normalize(MEAN, STD)]
    compose = image.Compose(steps, layout="CHW")
    return {
        "feedline": lambda: read_images(folder).shuffle().apply(compose).batch(BATCH),
        "opencv": lambda: on_threads(labelled_files(folder), with_opencv),
    }


@photo_job
def webdataset_of_photos(orders):
    def with_opencv(file):
        pixels = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR_RGB)
        return cv2.resize(pixels, (SIDE, SIDE))

    def with_webdataset():
        samples = WebDataset(paths, shardshuffle=False)
        return on_threads(((each["jpg"], int(each["cls"])) for each in samples), with_opencv)

    files = [cv2.imencode(".jpg", each)[1].tobytes() for each in pictures(240, 320)]
    paths = shards(orders, "photos", lambda row: {"jpg": files[row % len(files)], "cls": b"1"})
    compose = image.Compose([image.Resize((SIDE, SIDE), antialias=False)], "jpg")
    return {
        "feedline": lambda: read(paths).shuffle().apply(compose).batch(BATCH),
        "webdataset": with_webdataset,
    }


@icon_job
def augment_small_png(orders):
    def with_opencv(path):
        top, left = random.randrange(9), random.randrange(9)
        padded = cv2.copyMakeBorder(decoded(path), 4, 4, 4, 4, cv2.BORDER_CONSTANT)
        return padded[top : top + 32, left : left + 32]

    folder, compose = folder_of(orders, ".png", 32, 32), image.Compose([image.RandomCrop(32, 4)])
    return {
        "feedline": lambda: read_images(folder).shuffle().apply(compose).batch(BATCH),
        "opencv": lambda: on_threads(labelled_files(folder), with_opencv),
    }


def in_memory(orders, steps, function, side=160, layout="HWC"):
    images = np.resize(pictures(side, side), (orders.rows, side, side, 3))
    labels, compose = orders.columns["returned"], image.Compose(steps, layout=layout)
    rows = from_arrays({"image": images, "label": labels})
    return {
        "feedline": lambda: rows.shuffle().apply(compose).batch(BATCH),
        "opencv": lambda: on_threads(zip(images, labels, strict=True), function),
    }


@photo_job
def shrink_pixels(orders):
    steps = [image.Resize((SIDE, SIDE), antialias=False)]
    return in_memory(orders, steps, lambda pixels: cv2.resize(pixels, (SIDE, SIDE)))


@photo_job
def enlarge_pixels(orders):
    steps = [image.Resize((224, 224))]
    return in_memory(orders, steps, lambda pixels: cv2.resize(pixels, (224, 224)), side=32)


@photo_job
def flip_pixels(orders):
    def with_opencv(pixels):
        return cv2.flip(pixels, 1) if random.random() < 0.5 else pixels

    return in_memory(orders, [image.RandomHorizontalFlip()], with_opencv)


@photo_job
def normalize_pixels(orders):
    return in_memory(orders, [image.Normalize(MEAN, STD)], normalized, layout="CHW")


@photo_job
def jitter_colours(orders):
    def with_opencv(pixels):
        brightness, contrast, saturation = (random.uniform(0.6, 1.4) for _ in range(3))
        pixels = cv2.convertScaleAbs(pixels, alpha=brightness)
        mean = cv2.mean(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))[0]
        pixels = cv2.addWeighted(pixels, contrast, pixels, 0, mean * (1 - contrast))
        grey = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        hsv = cv2.cvtColor(
            cv2.addWeighted(pixels, saturation, grey, 1 - saturation, 0), cv2.COLOR_RGB2HSV_FULL
        )
        hsv[..., 0] += np.uint8(random.randint(-25, 25) % 256)
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)

    return in_memory(orders, [image.ColorJitter(0.4, 0.4, 0.4, 0.1)], with_opencv)
