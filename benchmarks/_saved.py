"""Saved results: a JSON file for each device that was measured, with a line for each result.

In memory they are a dict from a device's label, such as "cuda: NVIDIA H200, sm_90", to a list.
"""

import json
import re
from pathlib import Path

from benchmarks.harness import Result

FORMAT_VERSION = 1
FOLDER = Path(__file__).parent / "results"


def load(path):
    """The results in a file, or in all the files of a folder."""
    results = {}
    for file in sorted(path.glob("*.json")) if path.is_dir() else [path]:
        try:
            content = json.loads(file.read_text("utf-8"))
            if content["format"] != FORMAT_VERSION:
                raise ValueError(f"its format is {content['format']}, not {FORMAT_VERSION}")
            for label, own in content["devices"].items():
                results.setdefault(label, []).extend(Result(**fields) for fields in own)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{file} holds no saved results: {error}") from None
    return results


def update(folder, label, new):
    """Replace the rows that `new` has in this device's file, and keep its other rows."""
    path = folder / (re.sub(r"\W+", "-", label.lower()).strip("-") + ".json")
    rows = {result.row for result in new}
    old = load(path).get(label, []) if path.exists() else []
    kept = [result for result in old if result.row not in rows]
    lines = ",\n".join(map(_line, sorted([*kept, *new], key=lambda result: result.row)))
    head = f'{{"format": {FORMAT_VERSION}, "devices": {{{json.dumps(label)}: ['
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{head}\n{lines}\n]}}}}\n", "utf-8")


def _line(result):
    ours, peer = (float(f"{value:.4g}") for value in (result.ours, result.peer))
    fields = result._replace(ours=ours, peer=peer, target=None)._asdict().items()
    defaults = Result._field_defaults
    return json.dumps({k: v for k, v in fields if v != defaults.get(k)}, ensure_ascii=False)
