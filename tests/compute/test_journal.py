import pytest

from sweep import SweepError
from sweep.compute import build
from sweep.compute.journal import Journal

RECORDS = [((7,), b"seven"), ((0, 1), b""), ((3,), bytes(range(40)))]


@pytest.fixture
def out(tmp_path):
    with Journal(tmp_path / "r [1].nc", "grid") as journal:
        for blocks, payload in RECORDS:
            journal.append(blocks, payload)
    return journal.out


def records(journal):
    found = []
    done = journal.resume(lambda record: found.append(record) or True)
    assert done == {block for blocks, _ in found for block in blocks}
    return found


def test_blocks_come_back_and_the_resumption_is_announced(out, capsys):
    with Journal(out, "grid") as journal:
        assert records(journal) == RECORDS
        journal.remove()
    assert f"Resuming {out}: 4 blocks already done" in capsys.readouterr().err
    assert list(out.parent.iterdir()) == []


def test_a_block_is_done_only_if_its_last_record_holds(out):
    with Journal(out, "grid") as journal:
        records(journal)
        journal.append([7], b"lost")
    with Journal(out, "grid") as journal:
        assert journal.resume(lambda record: record.payload != b"lost") == {0, 1, 3}


def test_a_file_cut_anywhere_keeps_its_whole_records_and_takes_more(out):
    path = Journal(out, "grid").path
    whole, counts = path.read_bytes(), []
    for length in range(len(whole) + 1):
        path.write_bytes(whole[:length])
        with Journal(out, "grid") as journal:
            counts.append(len(records(journal)))
            journal.append([9], b"nine")
            assert records(journal) == [*RECORDS[: counts[-1]], ((9,), b"nine")]
    assert counts == sorted(counts)
    assert set(counts) == {0, 1, 2, 3}


def test_no_damaged_byte_gives_a_wrong_record(out):
    path = Journal(out, "grid").path
    whole = path.read_bytes()
    for position in range(whole.index(b"\n") + 1, len(whole)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        with Journal(out, "grid") as journal:
            found = records(journal)
            assert len(found) < 3
            assert found == RECORDS[: len(found)]


def test_another_sweep_starts_afresh_and_drops_nothing_until_it_has_a_block(out, capsys):
    scratch = Journal(out, "grid").scratch
    scratch.write_bytes(b"chunks")
    with Journal(out, "another grid") as journal:
        assert records(journal) == []
    assert "afresh" in capsys.readouterr().err
    with Journal(out, "grid") as journal:
        assert (records(journal), scratch.exists()) == (RECORDS, True)
    with Journal(out, "another grid") as journal:
        journal.append([1], b"one")
        assert (records(journal), scratch.exists()) == ([((1,), b"one")], False)


def test_changed_formulas_start_afresh(out, monkeypatch):
    monkeypatch.setattr(build, "_digest", lambda: "edited")
    with Journal(out, "grid") as journal:
        assert records(journal) == []


def test_a_second_run_is_refused_by_any_name(out):
    link = out.with_name("link.nc")
    link.symlink_to(out)
    with Journal(out, "grid"):
        for name in (out, link, out):
            with pytest.raises(SweepError, match="another run is writing"), Journal(name, "grid"):
                pass
    with Journal(link, "grid") as journal:
        assert records(journal) == RECORDS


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
