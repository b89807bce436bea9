//! `where`, `set`, `var` and `limit`, and nuscr's refinement types and recursion variables.

use nom::Parser;
use nom::combinator::{cut, opt};
use nom::sequence::{delimited, preceded, terminated};

use super::codes::BAD_LIMIT;
use crate::diagnostic::Diagnostic;
use crate::expr::{Expression, expression, nuscr_expression};
use crate::plugin::{Mention, Place, Syntax};
use crate::source::Span;
use crate::syntax::toolkit::{
    Input, Parsed, comma_list, described, fail, keyword, number, symbol, word,
};
use crate::syntax::tree::{Extension, Name, TypeExpression};
use crate::syntax::type_expression;

pub(super) const KEYWORDS: &[(Place, &str)] = &[
    (Place::Clause, "where"),
    (Place::Clause, "set"),
    (Place::Statement, "var"),
    (Place::Declaration, "limit"),
    (Place::Field, "{"),
    (Place::Rec, "["),
    (Place::Continue, "["),
];

/// `where EXPR`, or the `{ EXPR }` after a field's type.
pub struct Where(pub Expression);

/// `set name = value` or `set name[key] = value`, or several with commas between.
pub struct Sets(pub Vec<Set>);

pub struct Set {
    pub name: Name,
    pub key: Option<Expression>,
    pub value: Expression,
}

/// `var name: type = initial limit N;`
pub struct Var {
    pub name: Name,
    pub ty: TypeExpression,
    pub initial: Expression,
    pub limit: Option<(u32, Span)>,
}

/// `limit N;`, for the lists and maps of a payload that a later guard reads.
pub struct Limit(pub u32);

/// The brackets of `rec X [n<A, B>: (n: int{n >= 0}) = 0]`.
pub struct LoopVariables(pub Vec<LoopVariable>);

pub struct LoopVariable {
    pub name: Name,
    pub roles: Vec<Name>,
    pub ty: TypeExpression,
    /// The name that it gives the variable, and what holds of it.
    pub invariant: Option<(Name, Expression)>,
    pub initial: Expression,
}

/// The brackets of `continue X [n + 1]`.
pub struct LoopUpdates(pub Vec<Expression>);

pub(super) fn parse<'a>(place: Place, first: &'static str, input: Input<'a>) -> Parsed<'a, Syntax> {
    match (place, first) {
        (Place::Field, _) => refinement.map(Where).map(Syntax::new).parse(input),
        (Place::Rec, _) => (comma_list("[", loop_variable, "]").map(LoopVariables))
            .map(Syntax::new)
            .parse(input),
        (Place::Continue, _) => (comma_list("[", nuscr_expression, "]").map(LoopUpdates))
            .map(Syntax::new)
            .parse(input),
        (Place::Declaration, _) => terminated(limit, cut(symbol(";")))
            .map(|(limit, _)| Syntax::new(Limit(limit)))
            .parse(input),
        (Place::Statement, _) => preceded(keyword("var"), cut(var))
            .map(Syntax::new)
            .parse(input),
        (_, "set") => preceded(keyword("set"), cut(sets))
            .map(Syntax::new)
            .parse(input),
        _ => (preceded(keyword("where"), cut(expression)).map(Where))
            .map(Syntax::new)
            .parse(input),
    }
}

fn refinement(input: Input<'_>) -> Parsed<'_, Expression> {
    preceded(symbol("{"), cut(terminated(nuscr_expression, symbol("}")))).parse(input)
}

fn sets(input: Input<'_>) -> Parsed<'_, Sets> {
    let key = opt(delimited(symbol("["), cut(expression), cut(symbol("]"))));
    let set = (described("a variable", word), key, symbol("="), expression);
    let set = set.map(|(name, key, _, value)| Set { name, key, value });
    nom::multi::separated_list1(symbol(","), cut(set))
        .map(Sets)
        .parse(input)
}

fn limit(input: Input<'_>) -> Parsed<'_, (u32, Span)> {
    let (rest, (start, (count, end))) = (keyword("limit"), cut(number)).parse(input)?;
    match u32::try_from(count) {
        Ok(count @ 1..) => Ok((rest, (count, start.to(end)))),
        _ => fail(Diagnostic::new(
            BAD_LIMIT,
            end,
            format!("a limit is from 1 to {}", u32::MAX),
        )),
    }
}

fn var(input: Input<'_>) -> Parsed<'_, Var> {
    let (rest, (name, _, ty, _, initial)) =
        (word, symbol(":"), type_expression, symbol("="), expression).parse(input)?;
    let (rest, limit) = terminated(opt(limit), symbol(";")).parse(rest)?;
    Ok((
        rest,
        Var {
            name,
            ty,
            initial,
            limit,
        },
    ))
}

fn loop_variable(input: Input<'_>) -> Parsed<'_, LoopVariable> {
    let payload = |input| {
        (
            opt(terminated(word, symbol(":"))),
            type_expression,
            opt(refinement),
        )
            .parse(input)
    };
    let payload = delimited(symbol("("), payload, symbol(")")).or(payload);
    let head = (word, comma_list("<", word, ">"), symbol(":"));
    let (rest, ((name, roles, _), (alias, ty, holds), _, initial)) =
        (head, payload, symbol("="), nuscr_expression).parse(input)?;
    let invariant = holds.map(|holds| (alias.unwrap_or_else(|| name.clone()), holds));
    Ok((
        rest,
        LoopVariable {
            name,
            roles,
            ty,
            invariant,
            initial,
        },
    ))
}

pub(super) fn mentions(syntax: &Extension) -> Option<Vec<Mention<'_>>> {
    let mut found = Vec::new();
    if let Some(Where(condition)) = syntax.get() {
        found.push(Mention::Expression(condition));
    } else if let Some(Sets(sets)) = syntax.get() {
        for Set { name, key, value } in sets {
            found.push(Mention::Assigned(name));
            found.extend(key.iter().chain([value]).map(Mention::Expression));
        }
    } else if let Some(var) = syntax.get::<Var>() {
        found.extend([Mention::Variable(&var.name), Mention::Type(&var.ty)]);
        found.push(Mention::Expression(&var.initial));
    } else if let Some(LoopVariables(variables)) = syntax.get() {
        for var in variables {
            found.extend([Mention::Variable(&var.name), Mention::Type(&var.ty)]);
            found.push(Mention::Expression(&var.initial));
            found.extend(var.roles.iter().map(Mention::Role));
            found.extend(
                var.invariant
                    .iter()
                    .map(|(alias, holds)| match *alias == var.name {
                        true => Mention::Expression(holds),
                        false => Mention::Binding(alias, holds),
                    }),
            );
        }
    } else if let Some(LoopUpdates(values)) = syntax.get() {
        found.extend(values.iter().map(Mention::Expression));
    } else {
        syntax.get::<Limit>()?;
    }
    Some(found)
}
