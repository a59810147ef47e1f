"""MkDocs hooks that let the site use the same Markdown and the same links as the repository.

MkDocs knows only the files in docs/. These hooks add the README, as the home page, and a page for every other
file or folder that is linked to. They then point the links at those pages.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).resolve().parents[1]
TOP_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "CONTRIBUTING.md": "contributing.md"}
RELATIVE_LINK = re.compile(r"(?<=\]\()(?!\w+:)([^)#\s]+)(?=[)#])")


def on_files(files, config):
    for path, page in TOP_PAGES.items():
        files.append(File.generated(config, page, abs_src_path=str(ROOT / path)))
    linked = {
        linked_path(file, link)
        for file in files.documentation_pages()
        for link in RELATIVE_LINK.findall(file.content_string)
    }
    for path in sorted(linked):
        # A link to nothing gets no page, so that MkDocs reports it.
        if (ROOT / path).exists() and site_path(path).startswith("source/"):
            text, hidden = source_page(path), InclusionLevel.NOT_IN_NAV
            files.append(File.generated(config, site_path(path), content=text, inclusion=hidden))
    return files


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri.startswith("source/"):
        page.meta["search"] = {"exclude": True}
        return markdown
    folder = posixpath.dirname(page.file.src_uri) or "."
    return RELATIVE_LINK.sub(
        lambda link: posixpath.relpath(site_path(linked_path(page.file, link[0])), folder), markdown
    )


def linked_path(file, link):
    """What a page's link names, as a path from the repository's root."""
    folder = Path(file.abs_src_path).resolve().parent.relative_to(ROOT).as_posix()
    return posixpath.normpath(posixpath.join(folder, link))


def site_path(path):
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return TOP_PAGES.get(path, f"source/{path}.md")


def source_page(path):
    """A file's text, or the names in a folder."""
    source = ROOT / path
    if source.is_dir():
        text = "\n".join(sorted(each.name for each in source.iterdir() if each.name != "__pycache__"))
    else:
        text = source.read_text(encoding="utf-8").rstrip()
    return f"# `{path}`\n\n`````{source.suffix.lstrip('.') or 'text'}\n{text}\n`````\n"
