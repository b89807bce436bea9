//! Hands the parser over to a plugin at each of its keywords.

use std::cell::{Cell, RefCell};

use super::PLUGIN_OFF;
use super::toolkit::{Input, Parsed, offer, peek_word, skip_trivia, span_between};
use super::tree::{Block, Extension, Name, RegionKind};
use crate::diagnostic::Diagnostic;
use crate::plugin::{Place, Plugin};
use crate::source::Span;

pub(super) struct Grammar<'p> {
    pub plugins: &'p [Box<dyn Plugin>],
    enabled: Vec<Cell<bool>>,
    /// The role whose local protocol is being read.
    pub local_role: RefCell<Option<Name>>,
}

type Regions = Option<(RegionKind, Vec<Block>)>;

impl<'p> Grammar<'p> {
    pub fn new(plugins: &'p [Box<dyn Plugin>]) -> Self {
        let enabled = vec![Cell::new(false); plugins.len()];
        Grammar {
            plugins,
            enabled,
            local_role: RefCell::default(),
        }
    }

    /// The statements of a local protocol at `role`.
    pub fn local_block<'a>(&self, role: &Name, input: Input<'a>) -> Parsed<'a, Block> {
        self.local_role.replace(Some(role.clone()));
        let parsed = self.block(input);
        self.local_role.take();
        parsed
    }

    /// Switches on the plugin that is `wanted`, and says whether there is one.
    pub fn enable(&self, wanted: impl Fn(&dyn Plugin) -> bool) -> bool {
        let found = self.plugins.iter().position(|plugin| wanted(&**plugin));
        found
            .inspect(|index| self.enabled[*index].set(true))
            .is_some()
    }

    pub fn enabled(&self) -> Vec<bool> {
        self.enabled.iter().map(Cell::get).collect()
    }

    pub fn keywords(&self, place: Place) -> impl Iterator<Item = &'static str> {
        let all = self.plugins.iter().flat_map(|plugin| plugin.keywords());
        all.filter(move |(at, _)| *at == place)
            .map(|(_, keyword)| *keyword)
    }

    /// Parses a plugin's syntax, if one of the keywords of `place` comes next.
    pub fn extension<'a>(
        &self,
        place: Place,
        input: Input<'a>,
    ) -> Parsed<'a, Option<(Extension, Regions)>> {
        let start = skip_trivia(input);
        offer(start, self.keywords(place));
        let opens = |keyword: &str| match peek_word(start) {
            "" => start.fragment().starts_with(keyword),
            word => word == keyword,
        };
        let claims = self
            .plugins
            .iter()
            .enumerate()
            .filter_map(|(index, plugin)| {
                let mut keywords = plugin.keywords().iter();
                let (_, keyword) = keywords.find(|(at, keyword)| *at == place && opens(keyword))?;
                Some((index, *keyword))
            });
        let Some((index, keyword)) = claims.min_by_key(|(index, _)| !self.enabled[*index].get())
        else {
            return Ok((input, None));
        };
        let plugin = &self.plugins[index];
        // Going on as if it had been switched on gives one error, not one for each use.
        if !self.enabled[index].replace(true) {
            let here = span_between(start, start);
            let span = Span {
                end: here.start + keyword.len() as u32,
                ..here
            };
            let name = plugin.name();
            let message =
                format!("`{keyword}` belongs to the `{name}` plugin, which is not switched on");
            let help = format!("add `use {name};` at the top of the file");
            input
                .extra
                .report(Diagnostic::new(PLUGIN_OFF, span, message).help(help));
        }
        let (rest, syntax) = plugin.parse(place, keyword, input, &|input| self.block(input))?;
        let extension = Extension {
            keyword,
            span: span_between(input, rest),
            node: syntax.node,
        };
        Ok((rest, Some((extension, syntax.regions))))
    }

    /// As [`Grammar::extension`], for the places that take no blocks.
    pub fn attachment<'a>(&self, place: Place, input: Input<'a>) -> Parsed<'a, Option<Extension>> {
        let (rest, found) = self.extension(place, input)?;
        Ok((rest, found.map(|(extension, _)| extension)))
    }
}
