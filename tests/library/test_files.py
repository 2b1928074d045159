"""Atomic replacement keeps a file's permissions and symlinks."""

import os
import stat

import pytest

from helpers.errors import Parameter, UserError
from helpers.files import read_text, write_atomically


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def replace_text(path, text):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o444])
def test_atomic_keeps_the_mode_and_hides_the_temporary_file(tmp_path, mode):
    path = tmp_path / "out.tsv"
    path.touch()
    path.chmod(mode)
    with write_atomically(path) as temporary_path:
        assert get_mode(temporary_path) == 0o600
        assert get_mode(temporary_path.parent) == 0o700
        temporary_path.unlink()  # as a writer that recreates its file does
        temporary_path.write_text("new")
    assert (path.read_text(), get_mode(path)) == ("new", mode)
    assert list(tmp_path.iterdir()) == [path]


def test_atomic_gives_a_new_file_the_default_mode(tmp_path):
    (tmp_path / "reference").touch()
    replace_text(tmp_path / "out.tsv", "new")
    assert get_mode(tmp_path / "out.tsv") == get_mode(tmp_path / "reference")


def test_atomic_keeps_the_group(tmp_path):
    other_groups = {1} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    group = other_groups.pop() if other_groups else pytest.skip("needs a second group")
    (path := tmp_path / "out.tsv").touch()
    os.chown(path, -1, group)
    replace_text(path, "new")
    assert path.stat().st_gid == group


@pytest.mark.parametrize("target_exists", [True, False])
def test_atomic_writes_through_a_symlink(tmp_path, target_exists):
    link, target = tmp_path / "out.tsv", tmp_path / "target"
    link.symlink_to(target.name)
    if target_exists:
        target.touch()
    replace_text(link, "new")
    assert link.is_symlink()
    assert target.read_text() == "new"


def test_atomic_keeps_the_old_content_after_an_exception(tmp_path):
    (path := tmp_path / "out.tsv").write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_atomic_does_not_replace_a_named_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "out.tsv")
    with pytest.raises(UserError, match="not a regular file"):
        replace_text(path, "new")
    assert path.is_fifo()


def test_read_text_error_carries_the_encoding_parameter(tmp_path):
    (path := tmp_path / "latin.txt").write_bytes("café.".encode("cp1252"))
    with pytest.raises(UserError) as error:
        list(read_text(path, "utf-8"))
    assert error.value.parameters == [Parameter("encoding")]
