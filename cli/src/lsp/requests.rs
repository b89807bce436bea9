//! Puts each request to the compiler, and its answer into the protocol's terms.

use std::collections::BTreeMap;
use std::path::PathBuf;

use lsp_server::ErrorCode;
use lsp_types::request::{self as asked, Request};
use lsp_types::*;
use serde_json::{Value, json};
use sessc_compiler::Compiler;
use sessc_compiler::editor::{Edit, Editor, Kind, Place};
use sessc_compiler::source::SourceMap;

use super::client::Client;
use super::text::{Text, without_mark};
use super::uris;
use super::workspace::Workspace;

/// The error has a code and a cause.
type Answer = Result<Value, (i32, String)>;

struct Asking<'a> {
    editor: Editor<'a>,
    client: &'a Client,
    workspace: &'a Workspace,
}

pub fn answer(
    compiler: &Compiler,
    client: &Client,
    workspace: &Workspace,
    method: &str,
    parameters: Value,
) -> Answer {
    let editor = Editor {
        compiler,
        loader: workspace,
        neighbours: &|| workspace.protocol_files(),
    };
    let asking = Asking {
        editor,
        client,
        workspace,
    };
    let invalid = |cause: serde_json::Error| (ErrorCode::InvalidParams as i32, cause.to_string());
    macro_rules! parameters {
        () => {
            serde_json::from_value(parameters).map_err(invalid)?
        };
    }
    match method {
        asked::HoverRequest::METHOD => asking.hover(&parameters!()),
        asked::GotoDefinition::METHOD => asking.definitions(&parameters!()),
        asked::References::METHOD => asking.references(&parameters!()),
        asked::PrepareRenameRequest::METHOD => asking.renamable(&parameters!()),
        asked::Rename::METHOD => asking.rename(&parameters!()),
        asked::Completion::METHOD => asking.completions(&parameters!()),
        asked::Formatting::METHOD => asking.format(&parameters!()),
        asked::CodeActionRequest::METHOD => asking.fixes(&parameters!()),
        _ => Err((
            ErrorCode::MethodNotFound as i32,
            format!("sessc has no `{method}`"),
        )),
    }
}

fn refusal(cause: String) -> (i32, String) {
    (ErrorCode::RequestFailed as i32, cause)
}

impl Asking<'_> {
    fn open(&self, document: &TextDocumentIdentifier) -> Result<(PathBuf, &Text), (i32, String)> {
        let path = uris::path(&document.uri);
        let open = self.workspace.document(&path);
        let open = open.ok_or_else(|| refusal(format!("{} is not open", path.display())))?;
        Ok((path, &open.text))
    }

    fn cursor(&self, at: &TextDocumentPositionParams) -> Result<(PathBuf, usize), (i32, String)> {
        let (path, text) = self.open(&at.text_document)?;
        Ok((path, text.offset(at.position)))
    }

    fn range(&self, place: &Place) -> Option<Range> {
        Some(self.workspace.locator().locate(place)?.range)
    }

    fn locations(&self, places: impl IntoIterator<Item = Place>) -> Value {
        let mut locator = self.workspace.locator();
        json!(Vec::from_iter(
            places
                .into_iter()
                .filter_map(|place| locator.locate(&place))
        ))
    }

    fn hover(&self, at: &TextDocumentPositionParams) -> Answer {
        let (path, offset) = self.cursor(at)?;
        Ok(json!(self.editor.hover(&path, offset).map(
            |(place, value)| Hover {
                contents: HoverContents::Markup(MarkupContent {
                    kind: MarkupKind::Markdown,
                    value,
                }),
                range: self.range(&place),
            }
        )))
    }

    fn definitions(&self, at: &TextDocumentPositionParams) -> Answer {
        let (path, offset) = self.cursor(at)?;
        Ok(self.locations(self.editor.definitions(&path, offset)))
    }

    fn references(&self, asked: &ReferenceParams) -> Answer {
        let (path, offset) = self.cursor(&asked.text_document_position)?;
        let all = self.editor.references(&path, offset).into_iter();
        let wanted = all.filter(|it| asked.context.include_declaration || !it.is_declaration);
        Ok(self.locations(wanted.map(|it| it.place)))
    }

    fn renamable(&self, at: &TextDocumentPositionParams) -> Answer {
        let (path, offset) = self.cursor(at)?;
        Ok(json!(self.range(
            &self.editor.renamable(&path, offset).map_err(refusal)?
        )))
    }

    fn rename(&self, asked: &RenameParams) -> Answer {
        let (path, offset) = self.cursor(&asked.text_document_position)?;
        let edits = self
            .editor
            .rename(&path, offset, &asked.new_name)
            .map_err(refusal)?;
        let edit = self.workspace_edit(edits);
        edit.ok_or_else(|| refusal("a file to edit cannot be read".to_owned()))
    }

    fn workspace_edit(&self, edits: Vec<Edit>) -> Option<Value> {
        let mut locator = self.workspace.locator();
        let mut files: BTreeMap<_, (Option<i32>, Vec<TextEdit>)> = BTreeMap::new();
        for Edit { place, text } in edits {
            let Location { uri, range } = locator.locate(&place)?;
            let version = || {
                (
                    self.workspace.document(&place.path).map(|it| it.version),
                    Vec::new(),
                )
            };
            let (_, made) = files.entry(uri.to_string()).or_insert_with(version);
            made.push(TextEdit::new(range, text));
        }
        let files = files.into_iter();
        Some(if self.client.checks_versions {
            let each = files.map(|(uri, (version, edits))| {
                json!({"textDocument": {"uri": uri, "version": version}, "edits": edits})
            });
            json!({"documentChanges": Vec::from_iter(each)})
        } else {
            json!({"changes": BTreeMap::from_iter(files.map(|(uri, (_, edits))| (uri, edits)))})
        })
    }

    fn completions(&self, at: &TextDocumentPositionParams) -> Answer {
        let (path, offset) = self.cursor(at)?;
        let Some(found) = self.editor.completions(&path, offset) else {
            return Ok(Value::Null);
        };
        let range = self.range(&found.place);
        let items = found.items.into_iter().map(|item| CompletionItem {
            kind: Some(item_kind(item.kind)),
            sort_text: Some(format!("{:02}{}", item.kind as u8, item.label)),
            text_edit: range.map(|range| TextEdit::new(range, item.text).into()),
            label: item.label,
            detail: item.detail,
            ..CompletionItem::default()
        });
        Ok(json!(Vec::from_iter(items)))
    }

    /// Text that does not parse stays as it is. Its errors are on show already.
    fn format(&self, asked: &DocumentFormattingParams) -> Answer {
        let (path, text) = self.open(&asked.text_document)?;
        let old = without_mark(&text.whole);
        let formatted =
            (self.editor.compiler).format(&path, old.as_bytes(), &mut SourceMap::default());
        let new = formatted.ok().filter(|new| new != old);
        Ok(json!(Vec::from_iter(
            new.map(|new| TextEdit::new(text.range(0, old.len()), new))
        )))
    }

    fn fixes(&self, asked: &CodeActionParams) -> Answer {
        let (path, text) = self.open(&asked.text_document)?;
        let is_wanted = |kinds: &Vec<_>| kinds.contains(&CodeActionKind::QUICKFIX);
        // Editors ask at each move of the cursor, so without an error there is no work.
        let mut errors = asked.context.diagnostics.clone();
        errors.retain(|it| {
            it.source.as_deref() == Some("sessc") && it.severity == Some(DiagnosticSeverity::ERROR)
        });
        if errors.is_empty() || !asked.context.only.iter().all(is_wanted) {
            return Ok(json!([]));
        }
        let ranges = errors
            .iter()
            .map(|it| text.offset(it.range.start)..text.offset(it.range.end));
        let fixes = self
            .editor
            .fixes(&path, &Vec::from_iter(ranges))
            .into_iter();
        let actions = fixes.filter_map(|fix| {
            let edit = self.workspace_edit(fix.edits)?;
            Some(json!({"title": fix.title, "kind": CodeActionKind::QUICKFIX, "diagnostics": errors, "edit": edit}))
        });
        Ok(json!(Vec::from_iter(actions)))
    }
}

fn item_kind(kind: Kind) -> CompletionItemKind {
    match kind {
        Kind::Module => CompletionItemKind::MODULE,
        Kind::Protocol | Kind::Wire => CompletionItemKind::INTERFACE,
        Kind::Type => CompletionItemKind::STRUCT,
        Kind::Component | Kind::Role => CompletionItemKind::CLASS,
        Kind::Label => CompletionItemKind::EVENT,
        Kind::Loop => CompletionItemKind::REFERENCE,
        Kind::Field | Kind::RecordField => CompletionItemKind::FIELD,
        Kind::Variable | Kind::Clock => CompletionItemKind::VARIABLE,
        Kind::Function => CompletionItemKind::FUNCTION,
        Kind::Keyword => CompletionItemKind::KEYWORD,
    }
}
