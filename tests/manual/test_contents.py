"""The manual is whole: its links work, and it leaves out no page, public name or package."""

import re

import pytest

from torsh_widget import metric_names

from .pages import DOCS, HOW_TOS, PAGES, ROOT, name_of, prose, read

PUBLIC_API = read(ROOT / "tests" / "public_api.txt").splitlines()


def links(page):
    """Each link and picture within the repository, as a file and a heading in it."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / target).resolve() if target else page, heading) for target, heading in found]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    for linked, heading in links(page):
        assert linked.exists(), linked
        assert not heading or heading in anchors(linked), (linked, heading)


def test_the_readme_lists_every_page():
    listed = {linked for linked, _ in links(ROOT / "README.md")}
    assert set(DOCS.rglob("*.md")) - listed == set()


@pytest.mark.parametrize("page", HOW_TOS, ids=name_of)
def test_a_how_to_leads_into_the_reference(page):
    assert any(linked.parent.name == "reference" for linked, _ in links(page))


def test_every_picture_is_shown_and_is_remade_by_make_pictures():
    shown = {linked for page in PAGES for linked, _ in links(page) if linked.suffix == ".png"}
    remade = re.findall(r'camera\.save\("([\w-]+)"', read(ROOT / "tests" / "browser" / "pictures.py"))
    assert shown == set(DOCS.rglob("*.png")) == {DOCS / "pictures" / f"{name}.png" for name in remade}


def test_the_api_page_has_every_public_name_and_signature():
    page = read(DOCS / "reference" / "api.md")
    missing = []
    for line in PUBLIC_API:
        if line.startswith("torsh-widget "):
            continue
        name, _, bases = line.removeprefix("$").partition(" is a ")
        row = re.search(rf"^\| .*`{re.escape(name)}`.*", page, re.MULTILINE)
        if not row or not all(f"`{base}`" in row[0] for base in bases.split(" and a ") if base):
            missing.append(line)
    assert missing == []


def test_the_command_line_page_has_every_usage_option_and_default():
    page = read(DOCS / "reference" / "cli.md")
    for line in PUBLIC_API:
        if not line.startswith("torsh-widget "):
            continue
        section = page.partition(f"\n## {line.split()[1]}\n")[2].partition("\n## ")[0]
        options, _, default = line.partition(" = ")
        if not default:
            assert f"`{line}`" in section
            continue
        assert all(f"`{option}" in section for option in options.split() if option.startswith("-")), line
        assert default in ("None", "False", "[]") or default.strip("'") in section, line


def test_the_publishers_page_has_the_usual_names_in_their_order():
    page = read(DOCS / "reference" / "publisher.md")
    for names in metric_names._SPELLINGS.values():
        assert f"| {', '.join(f'`{name}`' for name in names)} |" in page


def test_the_architecture_page_names_every_package_and_no_other():
    package = ROOT / "torsh_widget"
    folders = {path.parent.relative_to(package).as_posix() for path in package.rglob("*.py")} - {"."}
    named = re.findall(r"^\| `([\w/]+)/` \|", read(DOCS / "architecture.md"), re.MULTILINE)
    assert set(named) == folders | {"dashboard/static"}


def test_the_files_that_the_architecture_page_names_exist():
    paths = re.findall(r"`(\w+/[\w/]+\.(?:py|js))`", read(DOCS / "architecture.md"))
    assert len(paths) > 10
    assert [p for p in paths if not (ROOT / p).exists() and not (ROOT / "torsh_widget" / p).exists()] == []
