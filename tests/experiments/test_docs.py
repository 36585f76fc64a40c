"""The manual against the product."""

import re
import runpy
import shlex

import pytest
import typer.main

from commands import ROOT, documented_commands
from posesweep.experiments.cli import app
from posesweep.experiments.spec import load_source
from posesweep.experiments.spec_files import preset_names
from posesweep.experiments.staging import needs_of
from posesweep.platform.workspace import Workspace

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_spec_reference_is_what_the_config_types_give():
    script = runpy.run_path(str(ROOT / "docs" / "spec_reference.py"))
    assert script["PAGE"].read_text() == script["current_page"](), "run docs/spec_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], anchor


@pytest.mark.parametrize("arguments", [one for page in PAGES for one in documented_commands(page)], ids=shlex.join)
def test_every_command_parses_and_its_preset_takes_its_overrides(arguments, tmp_path):
    """Also those that need a GPU or a research data set. The end-to-end tests run the others."""
    command, names, rest = typer.main.get_command(app), [], list(arguments)
    while hasattr(command, "commands"):
        names.append(rest.pop(0))
        command = command.commands[names[-1]]
    given = command.make_context(names[-1], rest).params
    if {given.get("spec"), f"reid-{given.get('spec')}"} & set(preset_names()) and "sweep:" not in shlex.join(arguments):
        source = load_source(
            given["spec"], given["overrides"] or (), names[0] if names[0] in ("train", "reid") else "any"
        )
        assert needs_of(source, Workspace(tmp_path))[0].resources
