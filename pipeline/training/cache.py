"""Decoded training images on disk, so that memory use does not grow with their number."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.base.progress import Track
from pipeline.ingest.radiograph import Grey
from pipeline.ingest.sources import read_radiograph

SMALLEST_SIDE = 384  # room to zoom in without blurring


@dataclass(frozen=True)
class ImageCache:
    file: Path
    side: int

    @classmethod
    def build(
        cls, paths: Sequence[Path], network_size: int, work: Path, track: Track
    ) -> "ImageCache":
        """Decode whatever an earlier run has not. A change to any file starts a new cache."""
        side = max(SMALLEST_SIDE, network_size)
        identity = [(p.name, p.stat().st_size, p.stat().st_mtime_ns) for p in paths]
        key = hashlib.sha256(repr((side, identity)).encode()).hexdigest()[:16]
        cache = cls(work / f"images-{key}.u8", side)
        with cache.file.open("ab") as file:
            done = file.tell() // side**2
            file.truncate(done * side**2)
            for path in track(paths[done:], "Decoding images"):
                file.write(read_radiograph(path).square(side).tobytes())
        return cache

    def __getitem__(self, index: int) -> Grey:
        count = self.side**2
        flat = np.fromfile(self.file, np.uint8, count, offset=int(index) * count)
        return flat.reshape(self.side, self.side)
