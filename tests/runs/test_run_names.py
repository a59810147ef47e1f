from pathlib import Path

import pytest

from brainyard import InputError
from brainyard.runs.folder import choose_folder


def test_a_stored_run_is_found_though_its_name_is_too_long_for_a_new_one():
    Path(name := "走" * 80).mkdir()
    assert choose_folder(Path(), name, "other", reuse=True).path == Path(name)
    with pytest.raises(InputError, match="not a plain folder name"):
        choose_folder(Path(), "..", "other", reuse=True)
