from harness.sessc import ROOT, sessc

UNTIDY = "protocol P(role A,role B){ // why\nhi() from A to B;}"
TIDY = "protocol P(role A, role B) { // why\n  hi() from A to B;\n}\n"


def test_check_names_the_files_that_would_change_and_changes_none(write):
    untidy, tidy = write("untidy.scr", UNTIDY), write("tidy.scr", TIDY)
    assert sessc("fmt", "--check", untidy, tidy, expect=1).stdout == f"{untidy}\n"
    assert untidy.read_text() == UNTIDY


def test_a_broken_file_is_left_alone_and_stops_no_other(write):
    broken, untidy = write("broken.scr", UNTIDY[:-1]), write("untidy.scr", UNTIDY)
    assert "broken.scr:1:" in sessc("fmt", broken, untidy, expect=1).stderr
    assert (broken.read_text(), untidy.read_text()) == (UNTIDY[:-1], TIDY)


def test_a_file_keeps_its_mark_line_endings_mode_and_links(write, tmp_path):
    def as_on_windows(text):
        return ("\ufeff" + text.replace("\n", "\r\n")).encode()

    file = write("windows.scr", as_on_windows(UNTIDY))
    file.chmod(0o640)
    (tmp_path / "link.scr").symlink_to(file)
    sessc("fmt", tmp_path / "link.scr")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (as_on_windows(TIDY), 0o640)
    sessc("fmt", "--check", file)


def test_an_editor_can_pipe_text_through():
    assert sessc("fmt", "-", stdin=UNTIDY).stdout == TIDY
    assert sessc("fmt", "-", stdin=TIDY).stdout == TIDY


def test_the_ready_protocols_are_formatted():
    sessc("fmt", "--check", *(ROOT / "protocols").rglob("*.scr"))
