import shlex

import pytest

from mjxctrl.cli import main


@pytest.fixture
def run(capsys):
    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        return (stop.value.code or 0, *capsys.readouterr())

    return run
