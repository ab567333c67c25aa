import errno
import subprocess
import sys

import pytest

from attrveil import InputError
from attrveil.core.atomic import atomic_file, atomic_folder

FAULTS = [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")]


@pytest.fixture
def earlier(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "result.json").write_text("earlier")
    return tmp_path / "out" / "result.json"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_leaves_the_earlier_output_and_no_draft(earlier, fault):
    with pytest.raises(type(fault)), atomic_file(earlier, overwrite=True) as draft:
        draft.write_text("half")
        raise fault
    with pytest.raises(type(fault)), atomic_folder(earlier.parent, overwrite=True) as draft:
        (draft / "result.json").write_text("half")
        raise fault
    assert earlier.read_text() == "earlier"
    assert sorted(earlier.parents[1].rglob("*")) == [earlier.parent, earlier]


def test_a_kill_leaves_the_earlier_output(earlier):
    script = (
        "import os, sys, pathlib; from attrveil.core.atomic import atomic_folder\n"
        "with atomic_folder(pathlib.Path(sys.argv[1]), True) as draft:\n"
        "    (draft / 'result.json').write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, earlier.parent]).returncode == 9
    assert earlier.read_text() == "earlier"


def test_replacing_needs_asking_and_spares_other_files(earlier):
    with pytest.raises(InputError, match="--overwrite"), atomic_folder(earlier.parent):
        pass
    with atomic_folder(earlier.parent, overwrite=True) as draft:
        (draft / "result.json").write_text("later")
    assert earlier.read_text() == "later"
    (earlier.parent / "notes.txt").touch()
    with pytest.raises(InputError, match=r"notes\.txt"), atomic_folder(earlier.parent, True):
        pass
