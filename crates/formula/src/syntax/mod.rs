//! From text to a tree.

pub(crate) mod ast;
mod definition;
mod expression;
mod import;
mod items;
pub(crate) mod lexer;
mod literal;
mod parser;
pub(crate) mod print;
mod statement;

pub(crate) use parser::parse;
