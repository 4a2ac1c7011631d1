"""The docs' examples run, and the docs leave nothing out."""

import ctypes
import os
import re
import shlex
import shutil
from typing import get_args

import pytest
import yaml
from pydantic import TypeAdapter
from typer.main import get_command

from app.access import Role
from app.cli import cli
from app.http.routes import ROUTES
from app.http.routing import COLLECTION
from app.settings import Settings
from schemas.errors import Code
from schemas.fields import AnyField
from schemas.geo import GEO
from storage.codec.layout import Layout
from storage.engine import tables
from tests.support import ROOT
from tests.support.server import LODESTORE
from tests.support.transcripts import check, transcript

PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
ALL_TEXT = "\n".join(PAGES.values())


def quoted(text):
    return re.findall(r"`([^`\n]+)`", text)


def table(page, heading):
    """Return the cells of the tables whose first column has this heading."""
    bodies = re.findall(rf"^\| {heading} \|.*\n\|[-|:]+\n((?:\|.*\n)+)", PAGES[page], re.MULTILINE)
    rows = "".join(bodies).splitlines()
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("page", [page for page in PAGES if transcript(page)])
def test_the_commands_print_what_is_shown(start, page, tmp_path, monkeypatch):
    """A page gets a new server, an empty folder, and a `lodestore` that is aimed at that server."""
    url = start(workers=1).url
    programs, folder = tmp_path / "bin", tmp_path / "work"
    programs.mkdir()
    folder.mkdir()
    command = programs / "lodestore"
    command.write_text(f'#!/bin/sh\nLODESTORE_URL={url} exec {shlex.quote(LODESTORE)} "$@"\n')
    command.chmod(0o755)
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    monkeypatch.chdir(folder)
    check(page, url)


def test_the_readme_stores_filters_and_looks_up_on_its_first_screen():
    screen = "\n".join(PAGES["README.md"].splitlines()[:30])
    commands = [command for command, _ in transcript("README.md") if command in screen]
    assert re.findall(r"curl \$geo/(\w+)", " ".join(commands)) == ["documents", "find", "lookup"]


def test_the_readme_lists_every_page():
    assert set(re.findall(r"^\| \[.*\]\((.*?)\)", PAGES["README.md"], re.MULTILINE)) == (
        PAGES.keys() - {"README.md"}
    )


@pytest.mark.parametrize("page", PAGES)
def test_links_and_source_paths_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        text = ((ROOT / page).parent / path).read_text("utf-8", "ignore") if path else PAGES[page]
        headings = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w ]", "", h).replace(" ", "-") for h in headings
        ]
    folders = "app|docs|loadtests|native|schemas|storage|tests"
    for path in re.findall(rf"`((?:{folders})/[\w/.]*)`", PAGES[page]):
        assert (ROOT / path).exists(), path


def test_every_make_target_is_documented():
    (targets,) = re.findall(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:^|`)make ([\w-]+)", ALL_TEXT)) == set(targets.split())


def test_every_command_and_option_is_documented():
    commands = get_command(cli).commands
    documented = [cells[0] for cells in table("docs/operations.md", "Command")]
    assert documented == [f"`lodestore {name}`" for name in commands]
    for command in commands.values():
        for option in command.params:
            if option.param_type_name == "option" and option.name not in Settings.model_fields:
                assert f"`{option.opts[0]}" in ALL_TEXT


def test_every_setting_is_documented_with_its_default():
    rows = {name.strip("`"): shown for name, shown, _ in table("docs/operations.md", "Setting")}
    assert rows.keys() == Settings.model_fields.keys()
    for name, field in Settings.model_fields.items():
        if field.default and not field.default_factory:
            shown = TypeAdapter(field.annotation).validate_python(rows[name].strip("`"))
            assert shown == field.default, name


def test_every_route_is_documented_with_its_role():
    documented = {
        name.replace("…", COLLECTION): Role[role.upper() or "ANYONE"]
        for names, role, text in table("docs/api.md", "Route")
        for name in quoted(names + text)
        if re.match(r"[A-Z]+ [/…]", name)
    }
    assert documented == {f"{r.method} {r.path.replace(':path', '')}": r.role for r in ROUTES}


def test_every_error_is_documented_with_its_status():
    rows = table("docs/api.md", "Status")
    documented = {code: int(status) for status, codes, _ in rows for code in quoted(codes)}
    assert documented == {code.value: code.status for code in Code}


def test_every_field_type_and_option_is_documented():
    models = get_args(get_args(AnyField)[0])
    types = {name for cells in table("docs/schemas.md", "Type") for name in quoted(cells[0])}
    assert types == {name for m in models for name in get_args(m.model_fields["type"].annotation)}
    options = {name for cells in table("docs/schemas.md", "Option") for name in quoted(cells[0])}
    assert options == {name for m in (*models, type(GEO)) for name in m.model_fields} - {"type"}


def test_every_table_is_documented():
    rows = table("docs/format.md", "Table")
    assert {name.encode() for names, *_ in rows for name in quoted(names)} == set(tables.ALL)


def test_the_documented_struct_is_the_published_one():
    layout = Layout(GEO)
    row = layout.structure
    fields = dict(row._fields_)["fields"]
    actual = {
        name: (start + getattr(struct, name).offset, getattr(struct, name).size)
        for struct, start in ((row, 0), (fields, row.fields.offset))
        for name, _ in struct._fields_
        if name != "fields"
    }
    rows = {name.strip("`"): cells for name, *cells in table("docs/schemas.md", "Member")}
    assert {name: (int(cells[0]), int(cells[1])) for name, cells in rows.items()} == actual
    assert {name: int(cells[2]) for name, cells in rows.items() if cells[2]} == {
        name: member.bit for name, member in layout.members.items() if member.bit is not None
    }
    assert f"A row takes {ctypes.sizeof(row)} bytes" in PAGES["docs/schemas.md"]


def test_every_alert_is_in_the_runbook_and_uses_real_metrics(client):
    [group] = yaml.safe_load((ROOT / "docs/alerts.yml").read_text())["groups"]
    documented = [cells[0].strip("`") for cells in table("docs/operations.md", "Alert")]
    assert documented == [rule["alert"] for rule in group["rules"]]
    client.get("/health")
    served = set(re.findall(r"^lodestore_\w+", client.get("/metrics").text, re.MULTILINE))
    used = set(re.findall(r"lodestore_(?!cluster)\w+", " ".join(r["expr"] for r in group["rules"])))
    assert used <= served
