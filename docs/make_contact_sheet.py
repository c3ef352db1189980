"""Write contact_sheet.jpg, the picture in images.md, from photos that scikit-image ships.

python docs/make_contact_sheet.py
"""

from importlib.util import find_spec
from pathlib import Path

from feedline.core import from_arrays
from feedline.image import (
    ColorJitter,
    Compose,
    RandomHorizontalFlip,
    RandomResizedCrop,
    contact_sheet,
)

PHOTOS = {"cat": "chelsea.png", "coffee": "coffee.png", "rocket": "rocket.jpg"}
folder = Path(find_spec("skimage").origin).parent / "data"
rows = from_arrays({"image": list(PHOTOS.values()), "label": list(PHOTOS)})
steps = [RandomResizedCrop(224), RandomHorizontalFlip(), ColorJitter(0.4, 0.4, 0.4, 0.05)]
sheet = contact_sheet(rows.repeat(4).apply(Compose(steps, root=folder)), per_line=6, size=112)
sheet.save(Path(__file__).with_name("contact_sheet.jpg"), quality=85)
