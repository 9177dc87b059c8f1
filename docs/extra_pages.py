"""A MkDocs hook. It adds the README, the examples, and an API page for each public module."""

import re
import types
from collections.abc import Iterator
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import mjxctrl

ROOT = Path(__file__).parents[1]
LINKS = {  # From where a link leads in the repository to where it leads on the site.
    r"\]\(\.\./README\.md": "](index.md",
    r"\]\(\.\./(examples/\w+)\.py": r"](\1.md",
    r"\]\(\.\./examples/": "](examples/",
    r"\]\(docs/": "](",
    r"\]\(NOTICE": "](NOTICE.md",
}


def public_modules(module: types.ModuleType = mjxctrl) -> Iterator[types.ModuleType]:
    yield module
    for name in module.__all__:
        if isinstance(member := getattr(module, name), types.ModuleType):
            yield from public_modules(member)


def reference(module: types.ModuleType) -> str:
    """A name that is another library's, as most of `mjxctrl.mujoco` are, is left to its manual."""
    lines = [f"# {module.__name__}", module.__doc__ or ""]
    for name in module.__all__:
        member = getattr(module, name)
        is_ours = getattr(member, "__module__", "mjxctrl").startswith("mjxctrl")
        if is_ours and not isinstance(member, types.ModuleType):
            lines.append(f"::: {module.__name__}.{name}")
    return "\n\n".join(lines)


def on_config(config: MkDocsConfig) -> None:
    pages = {x.__name__: f"api/{x.__name__}.md" for x in public_modules()}
    config.nav.append({"API reference": list(pages.values())})


def on_files(files: Files, config: MkDocsConfig) -> None:
    pages = {f"api/{x.__name__}.md": reference(x) for x in public_modules()}
    pages["index.md"] = (ROOT / "README.md").read_text()
    pages["NOTICE.md"] = f"# Notice\n\n```text\n{(ROOT / 'NOTICE').read_text()}```"
    for path in sorted(ROOT.glob("examples/*.py")):
        pages[f"examples/{path.stem}.md"] = f"# {path.name}\n\n```python\n{path.read_text()}```"
    pages["examples/tutorial.ipynb"] = (ROOT / "examples/tutorial.ipynb").read_text()
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))


def on_page_markdown(markdown: str, **_: object) -> str:
    for old, new in LINKS.items():
        markdown = re.sub(old, new, markdown)
    return markdown
