import pytest

from sweep import SweepError
from sweep.compute import build
from sweep.compute.journal import Journal

PAYLOADS = {7: b"seven", 0: b"", 3: bytes(range(40))}


@pytest.fixture
def out(tmp_path):
    with Journal(tmp_path / "r [1].nc", "grid") as journal:
        for block, payload in PAYLOADS.items():
            journal.append(block, payload)
    return journal.out


def test_blocks_come_back_and_the_resumption_is_announced(out, capsys):
    with Journal(out, "grid") as journal:
        assert journal.done == {7, 0, 3}
        assert list(journal.payloads()) == list(PAYLOADS.values())
        journal.remove()
    assert f"Resuming {out}: 3 blocks already done" in capsys.readouterr().err
    assert list(out.parent.iterdir()) == []


def test_a_file_cut_anywhere_keeps_its_whole_blocks_and_takes_more(out):
    path = Journal(out, "grid").path
    whole, counts = path.read_bytes(), []
    for length in range(len(whole) + 1):
        path.write_bytes(whole[:length])
        with Journal(out, "grid") as journal:
            counts.append(len(journal.done))
            journal.append(9, b"nine")
            assert list(journal.payloads()) == [*list(PAYLOADS.values())[: counts[-1]], b"nine"]
    assert counts == sorted(counts)
    assert set(counts) == {0, 1, 2, 3}


def test_no_damaged_byte_gives_a_wrong_block(out):
    path = Journal(out, "grid").path
    whole = path.read_bytes()
    for position in range(whole.index(b"\n") + 1, len(whole)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        with Journal(out, "grid") as journal:
            count = len(journal.done)
            assert count < 3
            assert journal.done == set(list(PAYLOADS)[:count])
            assert list(journal.payloads()) == list(PAYLOADS.values())[:count]


def test_a_journal_removed_during_the_run_is_not_taken_for_whole(out):
    with Journal(out, "grid") as journal:
        journal.path.unlink()
        with pytest.raises(SweepError, match="damaged or removed"):
            list(journal.payloads())


def test_another_fingerprint_starts_afresh(out, capsys):
    with Journal(out, "another grid") as journal:
        assert journal.done == set()
        journal.append(1, b"one")
        assert list(journal.payloads()) == [b"one"]
    assert "afresh" in capsys.readouterr().err


def test_another_fingerprint_drops_nothing_until_it_has_a_block(out):
    with Journal(out, "another grid"):
        pass
    with Journal(out, "grid") as journal:
        assert journal.done == {7, 0, 3}


def test_changed_formulas_start_afresh(out, monkeypatch):
    monkeypatch.setattr(build, "_digest", lambda: "edited")
    with Journal(out, "grid") as journal:
        assert journal.done == set()


def test_a_second_run_is_refused_by_any_name(out):
    link = out.with_name("link.nc")
    link.symlink_to(out)
    with Journal(out, "grid"):
        for name in (out, link, out):
            with pytest.raises(SweepError, match="another run is writing"), Journal(name, "grid"):
                pass
    with Journal(link, "grid") as journal:
        assert journal.done == {7, 0, 3}


def test_only_this_outputs_leftovers_are_removed(out):
    ours, others = (out.with_name(f".{name}.0123abcd.tmp") for name in (out.name, "r 1.nc"))
    ours.touch()
    others.touch()
    with Journal(out, "grid"):
        assert (ours.exists(), others.exists()) == (False, True)


def test_someone_elses_file_is_left_alone(tmp_path):
    theirs = tmp_path / "r.nc.partial"
    theirs.write_text("half a download")
    with pytest.raises(SweepError, match="in the way"), Journal(tmp_path / "r.nc", "grid"):
        pass
    assert theirs.read_text() == "half a download"
