"""Files in, `Images` out. Nothing here knows of a model, or imports JAX."""

from estimand.data.images import Images
from estimand.data.load import ImageSource, load_images
from estimand.data.preparation import Preparation

__all__ = ["ImageSource", "Images", "Preparation", "load_images"]
