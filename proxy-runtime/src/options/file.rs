//! Options from a TOML file. Its keys are the flags' names, and clap reads its values, so both
//! spellings have one meaning.

use std::error::Error as _;
use std::path::Path;

use clap::{Args, Command, FromArgMatches};
use toml::{Table, Value};

use super::Options;
use crate::StartError;
use crate::sessions::StateLocation;

pub(super) fn read(path: &Path) -> Result<Options, StartError> {
    let blame = |cause: String| StartError::new(format!("{}: {cause}", path.display()));
    let text = std::fs::read_to_string(path).map_err(|cause| blame(cause.to_string()))?;
    let mut options = parse(&text).map_err(blame)?;

    let folder = path.parent().unwrap_or(Path::new(""));
    let state = match &mut options.state {
        Some(StateLocation::Directory(path)) => Some(path),
        _ => None,
    };
    let paths = [
        state,
        options.state_ca.as_mut(),
        options.state_cert.as_mut(),
        options.state_cert_key.as_mut(),
        options.key_file.as_mut(),
        options.record.as_mut(),
    ];
    for named in paths.into_iter().chain(options.security.paths()).flatten() {
        *named = folder.join(&named);
    }
    Ok(options)
}

fn parse(text: &str) -> Result<Options, String> {
    let table: Table = text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let line = before.unwrap_or("").matches('\n').count() + 1;
        format!("line {line}: {}", error.message())
    })?;
    let command = Options::augment_args(Command::new("file").no_binary_name(true))
        .mut_args(|argument| argument.env(None));

    let mut options = Options::default();
    for (key, value) in &table {
        let flag = key.replace('_', "-");
        if flag == "config" || !command.get_arguments().any(|a| a.get_long() == Some(&flag)) {
            return Err(format!("there is no option `{key}`"));
        }
        let items = match value {
            Value::Array(items) => items.as_slice(),
            single => std::slice::from_ref(single),
        };
        let flags = items.iter().map(|item| match item {
            Value::String(text) => Ok(format!("--{flag}={text}")),
            Value::Integer(number) => Ok(format!("--{flag}={number}")),
            Value::Boolean(truth) => Ok(format!("--{flag}={truth}")),
            other => Err(format!(
                "`{key}` is a {}; write it as on the command line, in a string or a list of strings",
                other.type_str()
            )),
        });
        let flags = flags.collect::<Result<Vec<_>, _>>()?;
        let set = (command.clone().try_get_matches_from(flags))
            .and_then(|matches| Options::from_arg_matches(&matches))
            .map_err(|error| match error.source() {
                Some(cause) => format!("`{key}`: {cause}"),
                None => format!("`{key}` takes one value"),
            })?;
        options = set.over(options);
    }
    Ok(options)
}
