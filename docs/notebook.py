"""Writes the tutorial's notebook from its three examples: `python docs/notebook.py [OUT]`."""

import re
import sys
from pathlib import Path

import jupytext

EXAMPLES = Path(__file__).parents[1] / "examples"


def as_cells(name: str) -> str:
    text = (EXAMPLES / f"{name}.py").read_text()
    text = re.sub(r"^from creatures import .*\n", "", text, flags=re.MULTILINE)
    definitions, _, run = text.partition('if __name__ == "__main__":\n')
    run = re.sub(r"^    ", "", run, flags=re.MULTILINE)
    return f'{definitions}{run}\n# %%\nVideo("{name}.mp4", embed=True)\n\n'


script = "".join(map(as_cells, ("basics", "creatures", "button")))
script = script.replace(
    "import numpy as np\n", "import numpy as np\nfrom IPython.display import Video\n", 1
)
notebook = jupytext.reads(script, "py:percent")
notebook.metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
for number, cell in enumerate(notebook.cells):
    cell.id, cell.metadata = f"cell-{number}", {}
jupytext.write(notebook, sys.argv[1] if sys.argv[1:] else EXAMPLES / "tutorial.ipynb")
