import pytest

from sweep.planning.sizing.trials import fewest


@pytest.mark.parametrize("guess", [1, 7, 40, 5000])
@pytest.mark.parametrize("least", [1, 2, 39, 40, 41, 1000, 1001])
def test_the_search_finds_the_least_count_from_any_guess_in_few_trials(guess, least):
    tried = set()

    def passes(count):
        tried.add(count)
        return count >= least

    assert fewest(passes, guess, most=1000) == (least if least <= 1000 else None)
    assert len(tried) <= 25
    assert 1 <= min(tried) <= max(tried) <= 1000
