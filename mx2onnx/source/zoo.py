"""Files of MXNet's model zoo: from its cache if they are there, otherwise downloaded into it."""

import os
import shutil
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from mx2onnx import progress
from mx2onnx.errors import DownloadError, Give, argument, listing
from mx2onnx.files.reading import file_hash
from mx2onnx.files.staging import staged
from mx2onnx.source.unpacking import ARCHIVE_ERRORS

DEFAULT_REPO = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"
_FOLDERS = {".params": "gluon/models/", ".vocab": "gluon/dataset/vocab/"}
_RETRIES = 1


@dataclass(frozen=True)
class ZooFile:
    name: str
    suffix: str
    sha1: str  # Of the file itself, not of the zip that it comes in.

    @property
    def path(self) -> Path:
        home = Path(os.environ.get("MXNET_HOME") or "~/.mxnet").expanduser()
        return home / "models" / f"{self.name}-{self.sha1[:8]}{self.suffix}"

    @property
    def url(self) -> str:
        repo = os.environ.get("MXNET_GLUON_REPO") or DEFAULT_REPO
        return f"{repo.rstrip('/')}/{_FOLDERS[self.suffix]}{self.path.stem}.zip"

    def cached(self) -> Path | None:
        whole = self.path.is_file() and file_hash(self.path, "sha1") == self.sha1
        return self.path if whole else None

    def fetch(self) -> Path:
        if self.cached():
            return self.path
        with tempfile.TemporaryDirectory() as scratch, staged(self.path) as unpacked:
            try:
                with (
                    zipfile.ZipFile(self._download(scratch)) as archive,
                    archive.open(self.path.name) as member,
                    unpacked.open("wb") as file,
                ):
                    shutil.copyfileobj(member, file)
            except (KeyError, *ARCHIVE_ERRORS) as error:
                raise DownloadError(f"cannot get {self.url}: {_root_cause(error)}") from None
            if (found := file_hash(unpacked, "sha1")) != self.sha1:
                raise DownloadError(
                    f"{self.url} has the wrong hash: its SHA-1 is {found}, not {self.sha1}"
                )
        return self.path

    def _download(self, folder: str) -> str:
        import pooch  # Slow to import, and most runs download nothing.

        pooch.get_logger().setLevel("ERROR")
        progress.announce(f"Downloading {self.url}")
        store = pooch.create(
            folder,
            base_url="",
            registry={"download.zip": None},
            urls={"download.zip": self.url},
            retry_if_failed=_RETRIES,
        )
        return str(store.fetch("download.zip", progressbar=progress.has_bars()))


def fetch_or_advise(file: ZooFile) -> Path:
    """Fetch a file, or fail with every other way to get a model."""
    try:
        return file.fetch()
    except DownloadError as error:
        remedy = Give("params" if file.suffix == ".params" else "vocab")
        ways = [
            f"name a copy of {file.path.name} with {remedy}",
            "name a mirror of the zoo in MXNET_GLUON_REPO",
            "try the conversion without the trained model, with "
            f"{argument('random_weights', True)}",
        ]
        raise DownloadError(f"{error}\nThe ways forward:{listing(ways).rstrip()}", remedy) from None


def _root_cause(error: BaseException) -> BaseException:
    """The innermost error. `requests` wraps "Connection refused" in three layers of its own."""
    while (inner := error.__cause__ or error.__context__) is not None:
        error = inner
    return error
