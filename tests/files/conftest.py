import pytest

from cmcore._cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command, in an empty folder. It gives the output, or with a status the errors."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        assert main(words) == status
        out, err = capsys.readouterr()
        return err if status else out

    return run
