"""`atcxr ask` on generated questions, beside calling every tool.

The controller trains on no wording and no image, and the patients are held out from every network.
"""

import itertools
import random
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from benchmarks import data
from benchmarks.explanations import unseen_masks
from pipeline.datasets.labels import auxiliary_truth
from pipeline.ingest.sources import read_radiograph
from pipeline.questions.ask import Asker, every_tool
from pipeline.triage import Pipeline

PRESENCE = (
    "Any sign of {}?",
    "Does this patient have {}?",
    "Can we rule out {}?",
    "Would you call {} on this film?",
)
NAMES = {
    "Edema": (
        "pulmonary oedema",
        "lung edema",
        "pulmonary vascular congestion",
        "waterlogged lungs",
    ),
    "Effusion": ("a pleural effusion", "pleural fluid", "blunted costophrenic angles"),
    "Cardiomegaly": ("cardiomegaly", "an enlarged heart", "a widened cardiac silhouette"),
}
LARGER = (
    "Which lung is bigger?",
    "Which lung takes up more area?",
    "Which side has the greater lung volume?",
)
WHITER = (
    "Which lung looks whiter?",
    "Which side is more opaque?",
    "Which lung is the more lucent one?",
)
UNANSWERABLE = (
    *(
        "Is there a rib fracture?",
        "Where is the tip of the central line?",
        "Has the edema improved since Monday?",
    ),
    *(
        "What dose of furosemide should we give?",
        "How old is the patient?",
        "Is this chest normal?",
    ),
    *("Is the trachea midline?", "Is the edema due to renal failure?"),
)


@dataclass(frozen=True)
class Question:
    kind: str
    image: Path
    text: str
    claim: str = ""
    truth: object = None
    """With no claim, the right answer is "cannot tell"."""


def generate() -> Iterator[Question]:
    rng, test = random.Random(0), data.nih().test
    for finding, names in NAMES.items():
        for truth in (True, False):
            pool = [example for example in test if auxiliary_truth(example, finding) is truth]
            for example in rng.sample(pool, min(len(pool), 12)):
                yield Question(
                    finding,
                    example.path,
                    rng.choice(PRESENCE).format(rng.choice(names)),
                    finding,
                    truth,
                )
    films = {path.stem: path for path in data.folder("lungs/images").iterdir()}
    for mask in rng.sample([mask for each in unseen_masks().values() for mask in each], 15):
        film, drawn = read_radiograph(films[mask.stem]).pixels, read_radiograph(mask).pixels > 127
        _, regions, sizes, centres = cv2.connectedComponentsWithStats(drawn.astype(np.uint8))
        two = sorted(
            1 + np.argsort(sizes[1:, cv2.CC_STAT_AREA])[-2:], key=lambda region: centres[region, 0]
        )
        right, left = (film[regions == region] for region in two)
        yield Question(
            "Larger lung",
            films[mask.stem],
            rng.choice(LARGER),
            "larger",
            "right" if right.size > left.size else "left",
        )
        yield Question(
            "Whiter lung",
            films[mask.stem],
            rng.choice(WHITER),
            "whiter",
            "right" if right.mean() > left.mean() else "left",
        )
    for text, example in zip(UNANSWERABLE, test, strict=False):
        yield Question("Unanswerable", example.path, text)


def score(asker: Asker, questions: list[Question]) -> dict[str, list[tuple[str, int, float]]]:
    marks = defaultdict(list)
    for question in questions:
        started, reply = time.process_time(), asker(question.image, question.text)
        claims = reply.statement.claims
        said = claims.get(question.claim) if question.claim else (claims or None)
        mark = "right" if said == question.truth else "cannot tell" if said is None else "wrong"
        for kind in (question.kind, "All"):
            marks[kind].append((mark, max(len(reply.path) - 1, 0), time.process_time() - started))
    return dict(sorted(marks.items(), key=lambda item: item[0] == "All"))


if __name__ == "__main__":
    served, generated = Pipeline(), list(generate())
    served.exercise()
    learned, everything = (
        score(Asker(served, controller), generated) for controller in (None, every_tool)
    )

    def summary(marks: list[tuple[str, int, float]]) -> Iterator[str]:
        yield " / ".join(
            str(sum(mark == name for mark, _, _ in marks))
            for name in ("right", "wrong", "cannot tell")
        )
        yield f"{np.mean([tools for _, tools, _ in marks]):.1f}"

    data.print_table(
        ("Questions", "Right / wrong / cannot tell", "Tools", "With every tool", "Tools"),
        (
            [kind, *itertools.chain(summary(learned[kind]), summary(everything[kind]))]
            for kind in learned
        ),
    )
    ratio = sum(mark[2] for mark in learned["All"]) / sum(mark[2] for mark in everything["All"])
    print(f"The controller took {ratio:.2f} times the time of calling every tool.")
