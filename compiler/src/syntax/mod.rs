//! Text to syntax tree. Broken text still gives a tree, along with its errors.

mod file;
mod grammar;
mod message;
mod statement;
pub mod toolkit;
pub mod tree;

pub use file::parse;
pub(crate) use file::{expectations, implements};
use grammar::Grammar;
pub use message::type_expression;

crate::codes! {
    UNEXPECTED = "E0001", "the text does not fit the grammar",
"The parser met something that cannot stand here. The message lists what can.

A message is written `label(name: type) from A to B;`, and every statement that is not a block
ends in `;`. After an error the parser goes on from the next `;` or `}`.";

    UNTERMINATED = "E0002", "a block, comment or string is never closed",
"`{` needs a `}`, `/*` needs a `*/`, and `(*` needs a `*)`; comments of the last kind nest. A
string ends on the line on which it starts.";

    TOO_DEEP = "E0003", "nesting is too deep",
"Blocks, types and expressions nest at most 64 deep. Move inner blocks into an `aux` protocol and
call it with `do`: calls do not count towards the limit.";

    UNSUPPORTED = "E0004", "a construct that sessc does not have",
"sessc reads the Scribble of scribble-java and of nuscr, except for these:

- delegation, a payload written `Protocol@Role`;
- nested protocols: `nested protocol`, `calls` and `new role`;
- `interruptible` blocks.

Write the messages of the inner protocol in the outer one, or call it with `do`.";

    PLUGIN_OFF = "E0005", "syntax of a plugin that is not switched on",
"Guards, clocks and overlapping runs come from plugins, and each file names those that it uses,
before its protocols:

    use timing, refinements;";

    UNKNOWN_PLUGIN = "E0006", "no such plugin or pragma",
"`use` names plugins that are built into this sessc. The stock ones are `concurrency`,
`refinements` and `timing`. A pragma, between `(*#` and `#*)`, must be one that nuscr knows.";
}
