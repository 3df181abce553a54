"""What each destination is to be sent."""

from collections.abc import Collection, Sequence

from node.case_files import object_file
from node.config import AnyDestination, FolderDestination
from pipeline.verdict import Outcome

WHOLE_CASE = "case"


def plan_deliveries(
    destinations: Sequence[AnyDestination], outcome: Outcome, files: Collection[str]
) -> list[tuple[str, str]]:
    return [
        (destination.name, item)
        for destination in destinations
        if outcome in destination.outcomes
        for item in _items(destination, files)
    ]


def _items(destination: AnyDestination, files: Collection[str]) -> list[str]:
    if isinstance(destination, FolderDestination):
        return [WHOLE_CASE]
    return [kind for kind in dict.fromkeys(destination.objects) if object_file(kind) in files]
