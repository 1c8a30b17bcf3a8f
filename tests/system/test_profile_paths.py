"""A profile leads back to its files, whatever bytes their paths hold."""

import os
import shutil

import pytest
from shapes import STALL_MS, Subject, shape


@pytest.mark.parametrize("name", [b"caf\xe9", b"a\tb", rb"a\x2db\xc3\xa9"], ids=["latin-1", "tab", "systemd"])
def test_program_in_a_folder_with_an_odd_name_is_guarded(work, name):
    """Behind a launcher, only the profile says where the program is."""
    folder = work / os.fsdecode(name)
    folder.mkdir()
    server = Subject(work, shutil.copy(shape("single_loop.c"), folder), launcher=["env"]).learn()
    with server.guarded() as client:
        client.ask_ordinary()
        client.ask("nap", STALL_MS)
        client.ask_ordinary()
    assert ("take_nap", "blocked") in server.stalls()
