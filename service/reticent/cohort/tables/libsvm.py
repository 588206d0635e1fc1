"""LIBSVM's sparse format. The outcome is named ``label`` and the features ``f1``, ``f2``...

scikit-learn's reader is not used because it turns labels into floats and its errors name no row.
"""

import re
from dataclasses import replace

from reticent.cohort.tables.grid import Table, build_table, check_shape
from reticent.errors import DataError

_ENTRY = re.compile(r"(\d{1,9}):(\S+)")


def looks_like_libsvm(text: str) -> bool:
    """Whether the text starts as one does: these files often have no extension."""
    return re.match(r"\s*[-+]?[\d.]+(?:[ \t]+\d+:\S+)+\s", text) is not None


def read_libsvm(source: str, text: str) -> Table:
    patients: list[tuple[int, str, dict[int, str]]] = []
    for number, line in enumerate(text.splitlines(), start=1):
        tokens = line.partition("#")[0].split()
        if not tokens:
            continue
        label = "" if ":" in tokens[0] else tokens.pop(0)
        entries = {int(match[1]): match[2] for match in map(_ENTRY.fullmatch, tokens) if match}
        if len(entries) < len(tokens):
            raise DataError(
                f"{source}, row {number}: expected a label, then index:value entries with each "
                "index once."
            )
        patients.append((number, label, entries))
    if not patients:
        raise DataError(f"{source} is empty.")
    used = {index for _, _, entries in patients for index in entries}
    indices = range(0 if 0 in used else 1, max(used, default=0) + 1)
    check_shape(source, len(patients), len(indices) + 1)
    header = ["label", *(f"f{index}" for index in indices)]
    rows = ((n, [label, *(row.get(i, "0") for i in indices)]) for n, label, row in patients)
    return replace(build_table(source, (0, header), rows), outcome="label", sparse=True)
