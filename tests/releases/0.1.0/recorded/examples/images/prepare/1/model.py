import numpy as np
from PIL import Image

from preprocess_ensemble.decode import open_page
from preprocess_ensemble.files import UnreadableImage
from router_bls.models import Array, BadInput, Parameters, Stage, Tensors

SIDE, CROP_SHARE, MAX_IMAGES = 224, 0.875, 256
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def centre_of(image: Image.Image) -> Array:
    half, x, y = CROP_SHARE * min(image.size) / 2, image.width / 2, image.height / 2
    box = x - half, y - half, x + half, y + half
    pixels = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC, box), np.float32)
    return np.asarray((pixels / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)


class TritonPythonModel(Stage):
    def prepare(self) -> None:
        Image.init()
        centre_of(Image.new("RGB", (SIDE, SIDE)))

    def process(self, inputs: Tensors, parameters: Parameters) -> Tensors:
        if not 1 <= len(inputs["IMAGE"]) <= MAX_IMAGES:
            raise BadInput(f"IMAGE must hold 1 to {MAX_IMAGES} files")
        rows = []
        for index, file in enumerate(inputs["IMAGE"]):
            try:
                rows.append(centre_of(open_page(file).image))
            except UnreadableImage as error:
                raise BadInput(f"IMAGE[{index}]: {error}") from None
        return {"PIXELS": np.stack(rows)}
