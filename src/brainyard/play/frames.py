"""Pictures in the form that a page shows."""

import io
from base64 import b64encode

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def data_url(frame: NDArray[np.uint8], max_side: int = 640, *, is_exact: bool = False) -> str:
    image, stream, kind = Image.fromarray(frame), io.BytesIO(), "png" if is_exact else "jpeg"
    image.thumbnail((max_side, max_side))
    image.save(stream, kind, **({} if is_exact else {"quality": 88, "subsampling": 0}))
    return f"data:image/{kind};base64,{b64encode(stream.getvalue()).decode()}"
