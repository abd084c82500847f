"""Every file is written whole or not at all, and never over what is not a plain, writable file."""

import errno
import fcntl
import os
import stat

import pytest

WRITERS = {
    "save": lambda cm, path: cm.save(path),
    "to_csv": lambda cm, path: cm.report().to_csv(path),
    "plot": lambda cm, path: cm.plot(path=path),
}


@pytest.fixture(params=WRITERS)
def write(request, pets):
    return lambda path: WRITERS[request.param](pets, path)


def test_a_full_disk_leaves_the_old_file(write, tmp_path, monkeypatch):
    write(path := tmp_path / "old.png")
    good = path.read_bytes()

    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space left.*old\.png"):
        write(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (good, [path])


def test_a_write_protected_file_stays(write, tmp_path):
    (path := tmp_path / "old.png").write_text("good")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match=r"write-protected.*old\.png"):
        write(path)
    assert path.read_text() == "good"


@pytest.mark.needs("posix")
def test_a_pipe_is_written_to(write, tmp_path):
    os.mkfifo(path := tmp_path / "pipe.png")
    with pytest.raises(OSError, match=r"nothing reads.*pipe\.png"):
        write(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 2**20)
        write(path)
        assert len(reader.read()) > 100
    assert stat.S_ISFIFO(path.stat().st_mode)
