import pytest

import sweep


def test_a_warning_from_deep_in_the_package_names_the_callers_file():
    with pytest.warns(sweep.SweepWarning, match="Nearest miss") as caught:
        sweep.search(model="Qwen3-8B", hardware="b200", subject_to="speed >= 1e9")
    assert {warning.filename for warning in caught} == {__file__}
