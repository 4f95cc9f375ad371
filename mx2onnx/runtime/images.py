"""Finding image files, and decoding them into what a viewer would show."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from mx2onnx.errors import InputError
from mx2onnx.files.reading import read_bytes, wrong_kind

# Pillow knows more, but those are not photos, and it would run Ghostscript for one.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
# Pillow cannot read these. They count as images, so that they are refused and not skipped.
_UNREAD_SUFFIXES = (".heic", ".heif", ".jxl")
_THUMBNAIL_FOLDERS = ("__MACOSX", "@eaDir")
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error)


def find_images(folder: Path) -> tuple[list[str], list[str]]:
    """The images at any depth, and the other files, by their sorted paths from `folder`."""
    known = Image.registered_extensions()
    suffixes = {*(suffix for suffix in known if known[suffix] in _FORMATS), *_UNREAD_SUFFIXES}
    images: list[str] = []
    others: list[str] = []
    for path in _files_in(folder):
        counts = path.suffix.lower() in suffixes if path.suffix else _is_image(path)
        is_hidden = path.name.startswith(".")
        (images if counts and not is_hidden else others).append(path.relative_to(folder).as_posix())
    return sorted(images), sorted(others)


def pixel_count(path: Path) -> int:
    """The width times the height, read from the header alone."""
    with _opened(path) as image:
        return image.width * image.height


def read_image(path: Path, mode: str) -> tuple[Image.Image, list[str]]:
    """The image in one of Pillow's modes, and what had to be done to it."""
    image: Image.Image
    with _opened(path) as image:
        done = []
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            done.append("turned upright by EXIF")
        image.load()
        if getattr(image, "is_animated", False):
            done.append("read at the first frame")
        # Pillow would clip these at 255.
        is_deep = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
        if image.mode in ("I", "F") and not is_deep:
            raise InputError(f"{path} has 32-bit pixels of no known range. Give it as an .npy.")
        ImageOps.exif_transpose(image, in_place=True)
        if is_deep:
            image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
            done.append("reduced from 16 bits")
        if image.has_transparency_data and mode != "RGBA":
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
            done.append("laid on white")
        elif image.mode != mode:
            names = {"1": "black and white", "L": "grey", "P": "a palette"}
            done.append(f"converted from {names.get(image.mode, image.mode)}")
        return image.convert(mode), done


def _files_in(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}. Check the path.")

    read: set[Path] = set()
    above = set(folder.resolve().parents)
    roots = [folder]
    for root in roots:  # Links come last, so that a folder is read under its own name.
        if root.resolve() in read | above:
            continue
        for top, folders, files in os.walk(root, onerror=refuse):
            read.add(Path(top).resolve())
            inner = [Path(top, name) for name in sorted(folders) if _is_searched(name)]
            roots += [path for path in inner if path.is_symlink()]
            folders[:] = [path.name for path in inner if path.resolve() not in read]
            yield from (Path(top, name) for name in files)


def _is_searched(folder: str) -> bool:
    return not folder.startswith(".") and folder not in _THUMBNAIL_FOLDERS


def _is_image(path: Path) -> bool:
    try:
        return pixel_count(path) > 0
    except InputError:
        return False


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    read_bytes(path, 0)  # It refuses a pipe.
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    try:
        # Given a name, Pillow maps an uncompressed TIFF, and scrambles one that lies on its side.
        with path.open("rb") as file, Image.open(file, formats=formats) as image:
            yield image
    except InputError:
        raise
    except UnidentifiedImageError:
        is_photo = path.suffix.lower() in _UNREAD_SUFFIXES
        cause = "is in a format that Pillow lacks. Save it as a JPEG" if is_photo else None
        expected = "an .npz file, an .npy file or an image"
        raise wrong_kind(path, expected, cause or "does not start as one") from None
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} is too large: {error} Scale it down first.") from None
    except _DECODING_ERRORS as error:
        raise InputError(f"{path} is a broken image: {error}. Replace or remove it.") from None
