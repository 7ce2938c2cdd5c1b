"""Compares today's output with the release's. Keys and columns that were added since are ignored."""

import math

from tests.released.steps import rows


def assert_same(found, printed, where="the output"):
    if isinstance(printed, dict) and isinstance(found, dict):
        for key, value in printed.items():
            assert key in found, f"{where} lacks {key}"
            assert_same(found[key], value, f"{where}[{key!r}]")
    elif isinstance(printed, list) and isinstance(found, list):
        assert len(found) == len(printed), f"{where} has {len(found)} items, and had {len(printed)}"
        for number, pair in enumerate(zip(found, printed, strict=True)):
            assert_same(*pair, f"{where}[{number}]")
    elif isinstance(printed, float) and isinstance(found, int | float):
        assert math.isclose(found, printed, rel_tol=1e-9), f"{where} is {found}, and was {printed}"
    else:
        assert found == printed, f"{where} is {found!r}, and was {printed!r}"


def assert_same_views(project, views, ignored=()):
    """Each view that had rows has the same rows, in any order. `ignored` has names as `column` or `view.column`."""
    columns = {
        view: [name for name in old[0] if name not in ignored and f"{view}.{name}" not in ignored]
        for view, old in views.items()
        if old
    }
    for view, found in rows(project, columns).items():
        old = [{name: row[name] for name in columns[view]} for row in views[view]]
        assert_same(sorted(found, key=_texts), sorted(old, key=_texts), view)


def _texts(row):
    return [value for value in row.values() if isinstance(value, str)]
