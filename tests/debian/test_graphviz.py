import subprocess

from cli.test_pictures import AWKWARD, AWKWARD_GUARD, project, texts


def test_graphviz_shows_a_guard_as_it_was_written(tmp_path):
    (tmp_path / "awkward.scr").write_text(AWKWARD)
    graph = project(tmp_path / "awkward.scr", "A", "dot")
    shown = texts(subprocess.check_output(["dot", "-Tsvg"], input=graph, text=True))
    assert f"[{AWKWARD_GUARD}]" in [text.strip() for text in shown]
