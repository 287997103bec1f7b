//! Gathers lines, from a terminal or a pipe, into entries.

use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context, Editor};

use super::session::COMMANDS;
use crate::failure::{Failure, Result};

pub struct Reader {
    /// `None` for a pipe.
    editor: Option<Editor<Completions, FileHistory>>,
    lines_read: usize,
    /// The latest line, if it turned out to start the next entry.
    ahead: Option<String>,
}

enum Line {
    Text(String),
    Cancelled,
    End,
}

fn history_file() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".miniptx_history"))
}

fn failed(error: impl std::error::Error + Send + Sync + 'static) -> Failure {
    Failure::io("read", Path::new("standard input"), io::Error::other(error))
}

impl Reader {
    pub fn new(interactive: bool) -> Result<Reader> {
        let config = Config::builder().auto_add_history(true).completion_type(CompletionType::List).build();
        let mut editor = interactive.then(|| Editor::with_config(config)).transpose().map_err(failed)?;
        if let (Some(editor), Some(path)) = (&mut editor, history_file()) {
            // There is none the first time, and a session does not depend on it.
            _ = editor.load_history(&path);
        }
        Ok(Reader { editor, lines_read: 0, ahead: None })
    }

    /// The next statement or command, and the number of its first line. `names` are those that the session has defined.
    pub fn entry(&mut self, names: impl FnOnce() -> Vec<String>) -> Result<Option<(usize, String)>> {
        if let Some(editor) = &mut self.editor {
            editor.set_helper(Some(Completions { names: names(), files: FilenameCompleter::new() }));
        }
        let mut entry: Option<(usize, String)> = None;
        loop {
            let line = match self.line(if entry.is_some() { "... " } else { ">>> " })? {
                Line::Text(line) => line,
                Line::End => return Ok(entry),
                Line::Cancelled => {
                    entry = None;
                    continue;
                }
            };
            let is_blank = code(&line).is_empty();
            let text = match &mut entry {
                None if is_blank => continue,
                None => &entry.insert((self.lines_read, line)).1,
                Some(_) if line.trim().is_empty() && self.editor.is_some() => return Ok(entry),
                Some((_, text))
                    if is_blank || continues(text, &line) || (self.editor.is_some() && has_open_bracket(text)) =>
                {
                    *text += &format!("\n{line}");
                    text
                }
                Some(_) => {
                    self.ahead = Some(line);
                    return Ok(entry);
                }
            };
            if !is_open(text) {
                return Ok(entry);
            }
        }
    }

    fn line(&mut self, prompt: &str) -> Result<Line> {
        if let Some(line) = self.ahead.take() {
            return Ok(Line::Text(line));
        }
        self.lines_read += 1;
        let Some(editor) = &mut self.editor else {
            let mut bytes = Vec::new();
            let count = io::stdin().lock().read_until(b'\n', &mut bytes).map_err(failed)?;
            let line = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim_end().into();
            return Ok(if count == 0 { Line::End } else { Line::Text(line) });
        };
        match editor.readline(prompt) {
            Ok(line) => Ok(Line::Text(line)),
            Err(ReadlineError::Interrupted) => Ok(Line::Cancelled),
            Err(ReadlineError::Eof) => Ok(Line::End),
            Err(error) => Err(failed(error)),
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let (Some(editor), Some(path)) = (&mut self.editor, history_file()) {
            _ = editor.append_history(&path);
        }
    }
}

/// A line without its comment.
fn code(line: &str) -> &str {
    line.split('#').next().unwrap_or_default().trim()
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(|c| !is_in_word(c)).next().unwrap_or_default()
}

fn has_open_bracket(text: &str) -> bool {
    let count = |brackets: [char; 2]| text.lines().map(|line| code(line).matches(brackets).count()).sum::<usize>();
    count(['(', '[']) > count([')', ']'])
}

/// Whether more lines may belong to this entry.
fn is_open(text: &str) -> bool {
    let is_block = text.starts_with('@') || ["def", "class", "if", "for", "while"].contains(&first_word(text));
    !text.starts_with(':') && (is_block || text.ends_with('\\') || has_open_bracket(text))
}

/// Whether `line` belongs to the open entry `text`. Any other line starts afresh, so one mistake spoils no more.
fn continues(text: &str, line: &str) -> bool {
    let follows_decorator = text.lines().last().is_some_and(|last| last.starts_with('@'));
    line.starts_with([' ', '\t', ')', ']'])
        || ["else", "elif"].contains(&first_word(line))
        || follows_decorator
        || text.ends_with('\\')
        || has_open_bracket(text) && can_follow(text, line)
}

/// Whether `line` can go on from `text` within brackets, where two operands never meet.
fn can_follow(text: &str, line: &str) -> bool {
    let is_keyword = |word| ["and", "or", "not", "if", "else", "for", "in", "is", "lambda"].contains(&word);
    let last = text.lines().map(code).rfind(|line| !line.is_empty()).unwrap_or_default();
    let last_word = last.rsplit(|c| !is_in_word(c)).next().unwrap_or_default();
    let ends_operand = last.ends_with(|c| is_in_word(c) || ")]`".contains(c)) && !is_keyword(last_word);
    let starts_operand = line.starts_with(|c| is_in_word(c) || c == '`') && !is_keyword(first_word(line));
    !(line.starts_with(':') || ends_operand && starts_operand)
}

struct Completions {
    names: Vec<String>,
    files: FilenameCompleter,
}

impl Completer for Completions {
    type Candidate = Pair;

    fn complete(&self, line: &str, position: usize, context: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        let before = &line[..position];
        if before.starts_with(":load ") {
            return self.files.complete(line, position, context);
        }
        let pair = |text: &str| Pair { display: text.into(), replacement: text.into() };
        if before.trim().is_empty() {
            return Ok((position, vec![pair("    ")]));
        }
        let start = before.trim_end_matches(is_in_word).len();
        let (start, mut words): (_, Vec<&str>) = match &before[..start] {
            ":" => (0, COMMANDS.iter().filter_map(|(usage, _)| usage.split(' ').next()).collect()),
            _ => (
                start,
                self.names
                    .iter()
                    .map(String::as_str)
                    .chain(miniptx_formula::library_names().map(|name| name as &str))
                    .collect(),
            ),
        };
        words.retain(|word| word.starts_with(&before[start..]));
        words.sort_unstable();
        words.dedup();
        Ok((start, words.into_iter().map(pair).collect()))
    }
}

impl rustyline::hint::Hinter for Completions {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Completions {}
impl rustyline::validate::Validator for Completions {}
impl rustyline::Helper for Completions {}
