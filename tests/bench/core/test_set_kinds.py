import pandas as pd
import pytest

from shiftbench.core.set_kinds import SetKind, bare_name, kinds

NAMES = {
    "validation": SetKind.VALIDATION,
    "clean": SetKind.CLEAN,
    "cleaner": SetKind.SHIFTED,
    "ood": SetKind.SHIFTED,
    "ood/clean": SetKind.OOD,
}


@pytest.mark.parametrize(("name", "kind"), NAMES.items())
def test_a_stored_name_gives_its_kind_and_back(name, kind):
    assert SetKind.of(name) is kind
    assert kind.stored_name(bare_name(name)) == name


@pytest.mark.parametrize("dtype", [object, str, "category"])
def test_a_column_has_the_kinds_of_its_names(dtype):
    table = pd.DataFrame({"shift": list(NAMES)}, index=range(5, 10), dtype=dtype)
    assert list(kinds(table["shift"])) == list(NAMES.values())
    assert list(table[SetKind.SHIFTED.mask(table)].index) == [7, 8]
    assert table[:0][SetKind.OOD.mask(table[:0])].shape == (0, 1)
