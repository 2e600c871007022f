"""The code in the README and in docs/ runs. The Julia package's tests run the blocks in Julia."""

import doctest
import re
import shlex
import sys

import pytest

from places import ROOT, run, run_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
C_HEADERS = "#include <sorus.h>\n#include <stdio.h>\n"


def fenced(page):
    """Each block's language and text."""
    return re.findall(r"^ *```(\S*)\n(.*?)^ *```$", page.read_text(), re.DOTALL | re.MULTILINE)


def code_in(page, language):
    return [code for found, code in fenced(page) if found == language]


def pages_with(language):
    pages = [page for page in PAGES if code_in(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def test_no_block_is_in_a_language_that_nothing_runs():
    languages = {language for page in PAGES for language, _ in fenced(page)}
    assert languages <= {"python", "pycon", "c", "cpp", "julia", "sh", "text"}


@pages_with("python")
def test_python_prints_what_its_comments_say(page):
    program = "".join(code_in(page, "python"))
    assert run_python("-c", program).splitlines() == re.findall(r"print\(.*\)  # (.*)", program)


@pages_with("pycon")
def test_python_sessions(torch, page):
    parsed = doctest.DocTestParser().get_doctest("\n".join(code_in(page, "pycon")), {}, page.name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(parsed)
    assert (failed, attempted) == (0, page.read_text().count(">>> "))


@pages_with("c")
def test_c_prints_what_its_comments_say(page, tmp_path):
    """A page's blocks are a whole program, or else the body of its `main`."""
    program = "".join(code_in(page, "c"))
    source = tmp_path / "page.c"
    source.write_text(program if "int main(" in program else f"{C_HEADERS}int main(void) {{\n{program}}}\n")
    flags = *shlex.split(run_python("-m", "sorus", "--cflags", "--libs")), f"-I{sys.prefix}/include"
    run("cc", "-std=c99", "-Wall", "-Werror", source, "-o", tmp_path / "page", *flags)
    assert run(tmp_path / "page").splitlines() == re.findall(r"\bprintf\(.*\); +/\* (.*) \*/", program)


@pages_with("cpp")
def test_cpp_is_quoted_from_the_example_plugin(page):
    source = " ".join((ROOT / "examples/plugin/bag.cu").read_text().split())
    assert [quote for quote in code_in(page, "cpp") if " ".join(quote.split()) not in source] == []
