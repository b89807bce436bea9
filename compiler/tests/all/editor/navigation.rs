use super::*;

const TRIP: &str = "use refinements, timing, concurrency;
// What is *booked*.
type Seat { row: int }
protocol Trip(role C, role A, role P) {
  var spent: int = 0;
  quote(ref: string) from A to C reset t;
  choice at C {
    book(token: string, seat: Seat) from C to P, A
      where token == ref && seat.row > spent when t < 5s set spent = size(ref);
    many { ask() from C to P where spent > 0; }
    done() from C to P;
  } or {
    quit() from C to P, A;
  }
}";

fn at(text: &str, part: &str) -> Project {
    assert_eq!(text.matches(part).count(), 1, "{part}");
    Project::of(&text.replace(part, &format!("§{part}")))
}

fn hover(text: &str, part: &str) -> String {
    at(text, part)
        .ask(|editor, path, offset| editor.hover(path, offset))
        .unwrap()
        .1
}

/// The file, and the text from each definition to the end of its line.
fn definitions(project: &Project) -> Vec<String> {
    let places = project.ask(|editor, path, offset| editor.definitions(path, offset));
    let each = places.iter().map(|place| {
        let text = project.text_after(&[], &place.path);
        format!(
            "{}: {}",
            place.path.display(),
            text[place.start..].lines().next().unwrap()
        )
    });
    each.collect()
}

#[test]
fn hover_says_who_knows_a_value() {
    for (part, knowers) in [
        ("ref &&", "C and A, and not to P."),
        ("token: string", "C, A and P."),
        ("spent when", "C, A and P."),
        // P took part in the `set`, and does not know what it read.
        ("spent > 0", "C and A, and not to P."),
        ("t < 5s", "C and A, and not to P."),
    ] {
        let said = hover(TRIP, part);
        assert!(
            said.ends_with(&format!("it is known here to {knowers}")),
            "{part}: {said}"
        );
    }
    assert!(hover(TRIP, "ref &&").starts_with("```scr\nref: string\n```"));
}

#[test]
fn hover_says_what_may_come_next() {
    let next = |part| {
        hover(TRIP, part)
            .split_once("next:\n")
            .unwrap()
            .1
            .to_owned()
    };
    assert_eq!(
        next("quote"),
        "\n- C sends `book()` to P\n- C sends `quit()` to P"
    );
    assert_eq!(
        next("book("),
        "\n- C sends `ask()` to P\n- C sends `done()` to P"
    );
    assert_eq!(next("quit"), "\n- the session ends");
    assert!(hover(TRIP, "A to C").contains("- C sends `quit()` to A"));
}

#[test]
fn hover_shows_a_comment_as_text() {
    assert_eq!(
        hover(TRIP, "Seat) from"),
        "```scr\ntype Seat { row: int }\n```\n\nWhat is \\*booked\\*."
    );
}

#[test]
fn a_broken_statement_spoils_no_other() {
    let broken = TRIP.replace("done() from C to P;", "done() from C to P; oops( from;");
    assert_eq!(hover(&broken, "ref &&"), hover(TRIP, "ref &&"));
    let unclosed = TRIP.trim_end_matches('}');
    assert_eq!(
        definitions(&at(unclosed, "spent > 0")),
        ["main.scr: spent: int = 0;"]
    );
}

#[test]
fn definitions_in_one_file() {
    for (part, found) in [
        ("ref &&", "ref: string) from A to C reset t;"),
        ("t < 5s", "t;"),
        ("row > spent", "row: int }"),
        ("A to C", "A, role P) {"),
    ] {
        assert_eq!(definitions(&at(TRIP, part)), [format!("main.scr: {found}")]);
    }
    let system = "local protocol S at A(role A, role B) { go() to B; }
                  local protocol S at B(role A, role B) { go() from A; }";
    assert_eq!(
        definitions(&at(system, "go() to")),
        ["main.scr: go() from A; }"]
    );
}

#[test]
fn definitions_in_other_files() {
    let main = "import wires;\nprotocol P(role A, role B) { go() from A to B; }";
    let wires = "module wires;\nwire W: http { go = request GET \"/\"; }";
    let project = Project::new(&[
        ("main.scr", main),
        ("wires.scr", &wires.replace("go", "§go")),
    ]);
    assert_eq!(definitions(&project), ["main.scr: go() from A to B; }"]);
    let project = Project::new(&[
        ("main.scr", &main.replace("wires", "§wires")),
        ("wires.scr", wires),
    ]);
    assert_eq!(definitions(&project), ["wires.scr: wires;"]);
}

#[test]
fn no_question_fails_on_text_that_is_cut_short() {
    let text = format!("{TRIP} /* é */");
    for (end, _) in text.char_indices().step_by(3) {
        Project::of(&format!("{}§", &text[..end])).ask(|editor, path, offset| {
            let completions = editor.completions(path, offset).unwrap();
            assert_eq!(completions.place.end, offset);
            editor.hover(path, offset);
            editor.definitions(path, offset);
            editor.rename(path, offset, "x").ok();
        });
    }
}
