"""Many image files into one `Images`: a survey of the whole set, then decoding in parallel."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import numpy as np
from PIL import Image, UnidentifiedImageError

from estimand.data import decoding
from estimand.data.files import File
from estimand.data.folders import read_folder_names
from estimand.data.images import Images, Original, all_grey, blocks, content_hashes
from estimand.data.limits import allocate, check_image_size
from estimand.data.preparation import NATURAL_SIZE, Preparation, Request
from estimand.data.ranges import ValueRange, choose_range, extremes
from estimand.errors import InputError
from estimand.parallel import in_threads

SMALL_PICTURE = 128 * 128
KEPT_BYTES = 1 << 28


@dataclass(slots=True)
class _Survey:
    """What is known of one file before the set is given one shape."""

    file: File
    shapes: list[tuple[int, int]] = field(default_factory=list)  # One for each page.
    colour: bool = False
    deep: list[tuple[np.dtype, float, float]] = field(default_factory=list)
    damage: str | None = None
    digest: int | None = None  # Of the file, if it is scaled.
    pixels: np.ndarray | None = None  # Of a tiny file, which costs more to open than to decode.

    @property
    def names(self) -> list[str]:
        if len(self.shapes) == 1:
            return [self.file.name]
        return [f"{self.file.name}#{page + 1}" for page in range(len(self.shapes))]


def read_pictures(files: Sequence[File], request: Request) -> Images | None:
    """Decode the pictures among `files`. None if there is none, not even a damaged one."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # Remarks on metadata and on size.
        # A survey is mostly Python's work, unless the images are deep.
        deep = len(files) > 1 and _survey(0, files[len(files) // 2]).deep
        room = KEPT_BYTES // max(1, len(files))
        found = in_threads(partial(_survey, room), files, None if deep else 1)
        surveys = [survey for survey in found if survey.shapes or survey.damage]
        return _assemble(surveys, request) if surveys else None


def _survey(room: int, file: File) -> _Survey:
    """It keeps the pixels of a plain picture, if they take at most `room` bytes."""
    survey = _Survey(file)
    try:
        with decoding.open_picture(file) as image:
            for _ in decoding.pages(image):
                check_image_size(file.name, *image.size)
                survey.shapes.append(decoding.upright_shape(image))
                survey.colour |= image.mode not in decoding.GREY_MODES
                if decoding.is_deep(image):
                    values, _ = decoding.decode_deep(image, file)
                    survey.deep.append((values.dtype, *extremes(file.name, values)))
            if not survey.deep and _is_plain(image, room):
                survey.pixels = np.atleast_3d(np.asarray(decoding.decode(image, NATURAL_SIZE)))
    except InputError:
        raise
    except Exception as error:  # Pillow's decoders raise nearly every type on a damaged file.
        if survey.shapes or file.suffix in decoding.picture_suffixes():
            survey.damage = _reason(error)
    return survey


def _is_plain(image: Image.Image, room: int) -> bool:
    """Whether it is likely to be used just as it is."""
    if image.format == "TIFF" or image.mode not in ("L", "RGB") or "transparency" in image.info:
        return False
    return max(image.size) <= NATURAL_SIZE and image.width * image.height * len(image.mode) <= room


def _reason(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "it is damaged, or in a format that Pillow cannot read."
    return f"it is damaged or unreadable ({error})."


def _assemble(surveys: list[_Survey], request: Request) -> Images:
    sound = _sound(surveys)
    preparation = _settle(sound, request)
    starts = np.cumsum([0, *(len(survey.shapes) for survey in sound)])
    pixels = allocate((int(starts[-1]), *preparation.shape))
    # Tiny files spend their time in Python, where threads would only queue for the interpreter.
    area = np.mean([height * width for height, width in _shapes(sound)])
    threads = None if area >= SMALL_PICTURE else 1

    def decode(at: int) -> None:
        _decode(sound[at], preparation, pixels[starts[at] : starts[at + 1]])

    list(in_threads(decode, range(len(sound)), threads))
    if any(survey.damage for survey in sound):
        if _settle(_sound(surveys), request) != preparation:
            return _assemble(surveys, request)  # The damaged files had swayed the choice.
        keep = np.repeat([not survey.damage for survey in sound], np.diff(starts))
        for row, source in enumerate(np.flatnonzero(keep)):
            pixels[row] = pixels[source]
        pixels, sound = pixels[: keep.sum()], _sound(surveys)
    colour = any(survey.colour for survey in sound)
    if request.like is None and colour and all_grey(pixels):
        grey = allocate((*pixels.shape[:3], 1))
        grey[:] = pixels[..., :1]
        pixels, preparation, colour = grey, replace(preparation, channels=1), False
    if preparation.value_range is None:
        preparation = replace(preparation, value_range=_stretch(pixels, request))
    names = [name for survey in sound for name in survey.names]
    origins = _origins(sound, pixels)
    return Images(
        pixels,
        names,
        preparation,
        *read_folder_names(names),
        skipped={survey.file.name: survey.damage for survey in surveys if survey.damage},
        notes=tuple(preparation.describe_changes(_shapes(sound), colour)),
        origins=origins,
        reread=None if origins is None else partial(_reread, sound, preparation),
        originals=partial(_originals, sound),
        sizes=partial(_shapes, sound),
    )


def _sound(surveys: list[_Survey]) -> list[_Survey]:
    if sound := [survey for survey in surveys if not survey.damage]:
        return sound
    raise InputError(
        f"None of the {len(surveys):,} image files could be read. The first is "
        f"{surveys[0].file.name}: {surveys[0].damage} Save the images as PNG or JPEG."
    )


def _shapes(surveys: list[_Survey]) -> Iterator[tuple[int, int]]:
    return (shape for survey in surveys for shape in survey.shapes)


def _settle(surveys: list[_Survey], request: Request) -> Preparation:
    colour = any(survey.colour for survey in surveys)
    return request.settle(_shapes(surveys), colour, _deep_range(surveys, request))


def _deep_range(surveys: list[_Survey], request: Request) -> ValueRange | None:
    """One range for all the pages of more than 8 bits, so that a dim image stays dim."""
    if not (pages := [page for survey in surveys for page in survey.deep]):
        return None
    dtypes, least, greatest = zip(*pages, strict=True)
    if len({dtype.kind == "f" for dtype in dtypes}) > 1 and request.value_range is None:
        raise InputError(
            "The set mixes floating-point and 16- or 32-bit integer images, whose ranges may "
            "differ. Save them in one form, or state the range they share with --range LOW HIGH."
        )
    dtype = np.result_type(*set(dtypes))
    return choose_range(
        dtype, min(least), max(greatest), request.value_range, request.recorded_range
    )


def _decode(survey: _Survey, preparation: Preparation, out: np.ndarray) -> None:
    kept, survey.pixels = survey.pixels, None
    if kept is not None and kept.shape == preparation.shape:
        out[0] = kept
        return
    try:
        if any(shape != preparation.shape[:2] for shape in survey.shapes):
            survey.digest = survey.file.digest()
        for page, pixels in enumerate(_pages(survey, [preparation] * len(out))):
            out[page] = pixels
    except (MemoryError, Image.DecompressionBombError):
        raise
    except Exception as error:
        survey.damage = _reason(error)


def _pages(survey: _Survey, preparations: list[Preparation]) -> Iterator[np.ndarray]:
    with decoding.open_picture(survey.file) as image:
        for _, preparation in zip(decoding.pages(image), preparations, strict=True):
            if preparation.value_range and decoding.is_deep(image):
                values, alpha = decoding.decode_deep(image, survey.file)
                values = preparation.value_range.to_uint8(values)
                values = values if alpha is None else np.dstack([values, alpha])
                yield preparation.apply(values[None])[0]
            else:
                side = max(preparation.height, preparation.width)
                yield preparation.apply_to_image(decoding.decode(image, side))


def _reread(surveys: list[_Survey], preparation: Preparation) -> Iterator[np.ndarray]:
    """The same images as before, in the same range and colours, each at its own size."""
    stretch = None if any(survey.deep for survey in surveys) else preparation.value_range

    def pages(survey: _Survey) -> Iterator[np.ndarray]:
        own = [replace(preparation, height=height, width=width) for height, width in survey.shapes]
        found = _pages(survey, own)
        found = found if stretch is None else map(stretch.to_uint8, found)
        return chain([next(found)], found)  # A stack's later pages are decoded as they are needed.

    return chain.from_iterable(in_threads(pages, surveys))


def _originals(surveys: list[_Survey]) -> Iterator[Original]:
    for survey in surveys:
        with decoding.open_picture(survey.file) as image:
            for _ in decoding.pages(image):
                yield Original(decoding.decode_losslessly(image, survey.file.name)[None], "hwc")


def _origins(surveys: list[_Survey], pixels: np.ndarray) -> np.ndarray | None:
    if all(survey.digest is None for survey in surveys):
        return None
    origins = content_hashes(pixels).copy()
    pages = ((survey.digest, page) for survey in surveys for page in range(len(survey.shapes)))
    for row, (digest, page) in enumerate(pages):
        if digest is not None:
            origins[row] = digest ^ page
    return origins


def _stretch(pixels: np.ndarray, request: Request) -> ValueRange | None:
    """Apply to 8-bit files, in place, a stated range or the evident one of 0 and 1."""
    least, greatest = extremes("the set", pixels)
    span = choose_range(pixels.dtype, least, greatest, request.value_range, request.recorded_range)
    if (span.low, span.high) == (0, 255):
        return None
    for block in blocks(pixels):
        block[:] = span.to_uint8(block)
    return span
