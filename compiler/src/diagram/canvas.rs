//! Shapes that become an SVG. Their looks are in the template, by class.

use serde::Serialize;
use serde_json::json;
use sessc_templates::{RenderError, diagram::SVG};

/// All text is monospaced, so it can be measured without a font.
const CHARACTER_WIDTH: f64 = 7.3;
pub const LINE_HEIGHT: f64 = 16.0;
const MARGIN: f64 = 12.0;

pub type Point = (f64, f64);

#[derive(Default, Serialize)]
pub struct Canvas {
    paths: Vec<Path>,
    boxes: Vec<Rectangle>,
    texts: Vec<Text>,
    /// The top left and the bottom right corner of all that is drawn.
    #[serde(skip)]
    extent: Option<(Point, Point)>,
}

#[derive(Serialize)]
struct Path {
    class: &'static str,
    commands: String,
}

#[derive(Serialize)]
struct Rectangle {
    class: &'static str,
    x: i64,
    y: i64,
    width: i64,
    height: i64,
    radius: i64,
}

#[derive(Serialize)]
struct Text {
    class: &'static str,
    x: i64,
    y: i64,
    text: String,
}

pub fn text_width(text: &str) -> f64 {
    // Ideographs and emoji take two columns.
    let columns = |c: char| if c < '\u{2e80}' { 1.0 } else { 2.0 };
    text.chars().map(columns).sum::<f64>() * CHARACTER_WIDTH
}

pub fn widest<'a>(lines: impl IntoIterator<Item = &'a String>) -> f64 {
    (lines.into_iter()).fold(0.0, |width, line| text_width(line).max(width))
}

fn pixels(length: f64) -> i64 {
    length.round() as i64
}

impl Canvas {
    pub fn line(&mut self, class: &'static str, points: &[Point]) {
        self.path(class, 'L', points);
    }

    /// A start, and then two control points and an end for each piece.
    pub fn curve(&mut self, class: &'static str, points: &[Point]) {
        self.path(class, 'C', points);
    }

    fn path(&mut self, class: &'static str, command: char, points: &[Point]) {
        let mut commands = String::from("M");
        for (index, &(x, y)) in points.iter().enumerate() {
            self.cover((x, y));
            if index == 1 {
                commands.extend([' ', command]);
            }
            commands += &format!(" {},{}", pixels(x), pixels(y));
        }
        self.paths.push(Path { class, commands });
    }

    /// Boxes lie over paths, and text over boxes.
    pub fn rectangle(&mut self, class: &'static str, centre: Point, size: Point, radius: f64) {
        let (x, y) = (centre.0 - size.0 / 2.0, centre.1 - size.1 / 2.0);
        self.cover((x, y));
        self.cover((x + size.0, y + size.1));
        self.boxes.push(Rectangle {
            class,
            x: pixels(x),
            y: pixels(y),
            width: pixels(size.0),
            height: pixels(size.1),
            radius: pixels(radius),
        });
    }

    pub fn text(&mut self, class: &'static str, (x, y): Point, text: &str) {
        let half = text_width(text) / 2.0;
        self.cover((x - half, y - LINE_HEIGHT / 2.0));
        self.cover((x + half, y + LINE_HEIGHT / 2.0));
        self.texts.push(Text {
            class,
            x: pixels(x),
            y: pixels(y + LINE_HEIGHT / 4.0),
            text: text.to_owned(),
        });
    }

    fn cover(&mut self, (x, y): Point) {
        let (low, high) = self.extent.get_or_insert(((x, y), (x, y)));
        *low = (low.0.min(x), low.1.min(y));
        *high = (high.0.max(x), high.1.max(y));
    }

    pub fn svg(&self, title: &str) -> Result<String, RenderError> {
        let (low, high) = self.extent.unwrap_or_default();
        SVG.render(&json!({
            "title": title,
            "x": pixels(low.0 - MARGIN),
            "y": pixels(low.1 - MARGIN),
            "width": pixels(high.0 - low.0 + 2.0 * MARGIN),
            "height": pixels(high.1 - low.1 + 2.0 * MARGIN),
            "shapes": self,
        }))
    }
}
