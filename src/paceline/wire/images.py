"""Decodes one sensor's PNG files into an array [agents, channels, height, width]."""

import io
import zlib

import numpy as np

from paceline.core.errors import ProtocolError
from paceline.core.jit import inner_kernel, kernel
from paceline.core.spec import Sensor
from paceline.core.steps import Array
from paceline.wire.png import File, split_files


def decode_images(blobs: list[memoryview], sensor: Sensor, mapping: tuple[int, ...]) -> Array:
    """Returns the sensor's dtype: uint8, with a mean of planes rounded, or float32 in [0, 1]."""
    channels, height, width = sensor.shape
    planes = np.zeros((len(blobs), len(mapping), height, width), np.uint8)
    for blob, target in zip(blobs, planes, strict=True):
        files = split_files(blob)
        # Older packages send too few planes for the frames of a stack that do not exist yet. Those come first.
        first = max(0, len(mapping) - sum([file.header.planes for file in files]))
        for file in files:
            _decode_file(file, target[first : first + file.header.planes])
            first += file.header.planes
    values = planes if sensor.png else planes / np.float32(255)
    if mapping == tuple(range(channels)):
        return values
    images = np.zeros((len(blobs), *sensor.shape), sensor.dtype)
    for channel in range(channels):
        sources = [values[:, plane] for plane, target in enumerate(mapping) if target == channel]
        if len(sources) == 1:
            images[:, channel] = sources[0]
        elif sources:
            total = sum(sources[1:], sources[0].astype(np.float32))
            images[:, channel] = total / len(sources) + (0.5 if sensor.png else 0)
    return images


def _decode_file(file: File, planes: Array) -> None:
    """Fill `planes` with the file's first planes."""
    height, width, _, rgb8 = file.header
    if (height, width) != planes.shape[1:]:
        raise ProtocolError(
            f"A PNG is {height} pixels high and {width} wide, but the sensor's shape was read as {planes.shape[1]} "
            f"high and {planes.shape[2]} wide. Set --image-layout if that reading is wrong."
        )
    try:
        if rgb8:
            _decode_rgb8(file, planes)
        else:
            _decode_with_pillow(file, planes)
    except (zlib.error, OSError, ValueError, SyntaxError) as error:
        raise ProtocolError(f"A PNG is damaged: {error}.") from None


def _decode_rgb8(file: File, planes: Array) -> None:
    size = file.header.height * (1 + 3 * file.header.width)
    inflater = zlib.decompressobj()
    rows = inflater.decompress(file.pixels, size + 1)
    if len(rows) != size or not inflater.eof or not _unfilter(np.frombuffer(rows, np.uint8), planes):
        raise ValueError("its rows do not match its header")


def _decode_with_pillow(file: File, planes: Array) -> None:
    from PIL import Image

    with Image.open(io.BytesIO(file.whole), formats=["PNG"]) as image:
        pixels = np.asarray(image.convert(("L", "LA", "RGB", "RGBA")[file.header.planes - 1]))
    planes[:] = np.atleast_3d(pixels).transpose(2, 0, 1)[: len(planes)]


@inner_kernel
def _paeth(left: int, up: int, corner: int) -> int:
    to_left, to_up, to_corner = abs(up - corner), abs(left - corner), abs(left + up - 2 * corner)
    return left if to_left <= min(to_up, to_corner) else up if to_up <= to_corner else corner


@inner_kernel
def _add_masked(source: Array, above: Array, mask: int, line: Array) -> None:
    for i in range(len(line)):
        line[i] = source[i] + (above[i] & mask)


@inner_kernel
def _separate(line: Array, red: Array, green: Array, blue: Array) -> None:
    for x in range(len(red)):
        red[x], green[x], blue[x] = line[3 * x], line[3 * x + 1], line[3 * x + 2]


@kernel
def _unfilter(rows: Array, planes: Array) -> bool:
    """Undo the filters of 8-bit RGB rows. The three colours advance together, since each pixel waits for the last."""
    count, height, width = planes.shape
    line, above, unused = np.zeros(3 * width, np.uint8), np.zeros(3 * width, np.uint8), np.zeros(width, np.uint8)
    for y in range(height):
        start = y * (1 + 3 * width)
        kind, source, line, above = rows[start], rows[start + 1 :], above, line
        red = green = blue = corner_red = corner_green = corner_blue = 0
        if kind == 0 or kind == 2:
            _add_masked(source, above, 255 if kind else 0, line)
        elif kind == 1:
            for x in range(width):
                red, green, blue = red + source[3 * x], green + source[3 * x + 1], blue + source[3 * x + 2]
                line[3 * x], line[3 * x + 1], line[3 * x + 2] = red, green, blue
        elif kind == 3:
            for x in range(width):
                line[3 * x] = red = (source[3 * x] + ((red + above[3 * x]) >> 1)) & 255
                line[3 * x + 1] = green = (source[3 * x + 1] + ((green + above[3 * x + 1]) >> 1)) & 255
                line[3 * x + 2] = blue = (source[3 * x + 2] + ((blue + above[3 * x + 2]) >> 1)) & 255
        elif kind == 4:
            for x in range(width):
                up_red, up_green, up_blue = 0 + above[3 * x], 0 + above[3 * x + 1], 0 + above[3 * x + 2]
                line[3 * x] = red = (source[3 * x] + _paeth(red, up_red, corner_red)) & 255
                line[3 * x + 1] = green = (source[3 * x + 1] + _paeth(green, up_green, corner_green)) & 255
                line[3 * x + 2] = blue = (source[3 * x + 2] + _paeth(blue, up_blue, corner_blue)) & 255
                corner_red, corner_green, corner_blue = up_red, up_green, up_blue
        else:
            return False
        if count:  # a file can lie wholly beyond the sensor's planes
            _separate(line, planes[0, y], planes[1, y] if count > 1 else unused, planes[2, y] if count > 2 else unused)
    return True
