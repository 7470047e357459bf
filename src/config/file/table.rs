//! Walks TOML tables, knowing the line of every key and which keys nobody asked for.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use toml::de::{DeTable, DeValue};

use super::bounds::{Bounds, MOST_RESOURCES};
use crate::config::report::Report;
use crate::policy::Place;
use crate::policy::place::KeyPlaces;
use crate::util::text::{clip, nearest};

/// How much of a key goes into the path of each item below it, in bytes.
const LONGEST_IN_PATH: usize = 100;

pub(super) struct Source {
    /// `None` for the main file.
    file: Option<Arc<Path>>,
    newlines: Vec<usize>,
    report: RefCell<Report>,
    bounds: Rc<Bounds>,
}

impl Source {
    pub(super) fn new(file: Option<Arc<Path>>, text: &str, report: Report, bounds: Rc<Bounds>) -> Self {
        let newlines = text.match_indices('\n').map(|(at, _)| at).collect();
        Self { file, newlines, report: report.into(), bounds }
    }

    pub(super) fn root<T>(&self, document: &DeTable<'_>, read: impl FnOnce(&mut Table<'_>) -> T) -> T {
        Table::visit(self, String::new(), None, Some(document), read)
    }

    pub(super) fn line_at(&self, offset: usize) -> usize {
        self.newlines.partition_point(|newline| *newline < offset) + 1
    }

    pub(super) fn error(&self, line: Option<usize>, message: impl Into<String>) {
        self.report.borrow_mut().error(&self.place(line), message);
    }

    fn place(&self, line: Option<usize>) -> Place {
        Place { file: self.file.clone(), line }
    }

    pub(super) fn into_report(self) -> Report {
        self.report.into_inner()
    }
}

/// A key with its value.
#[derive(Clone)]
pub(crate) struct Item<'a> {
    pub key: &'a str,
    pub value: &'a DeValue<'a>,
    /// Dotted, from the root.
    path: String,
    line: usize,
    source: &'a Source,
}

impl<'a> Item<'a> {
    /// Reports the failure of `read` at this item.
    pub(super) fn read<T>(&self, read: impl FnOnce(&Self) -> Result<T, String>) -> Option<T> {
        read(self).map_err(|cause| self.source.error(Some(self.line), format!("{}: {cause}", self.path))).ok()
    }

    pub(super) fn warn(&self, message: &str) {
        self.source
            .report
            .borrow_mut()
            .warn(&self.source.place(Some(self.line)), format!("{}: {message}", self.path));
    }

    pub(super) fn text(&self) -> Result<&'a str, String> {
        self.value.as_str().ok_or_else(|| self.expected("text in quotes"))
    }

    pub(super) fn expected(&self, what: &str) -> String {
        format!("expected {what}, found {}", self.value.type_str())
    }

    /// The elements of an array, or this item alone.
    pub(super) fn elements(&self) -> Vec<Self> {
        let Some(array) = self.value.as_array() else { return vec![self.clone()] };
        let line = |start| self.source.line_at(start);
        array
            .iter()
            .map(|e| Self { value: e.get_ref(), line: line(e.span().start), ..self.clone() })
            .collect()
    }

    pub(super) fn table<T>(&self, read: impl FnOnce(&mut Table<'a>) -> T) -> Option<T> {
        let table = self.read(|item| item.value.as_table().ok_or_else(|| item.expected("a table")))?;
        Some(Table::visit(self.source, self.path.clone(), Some(self.line), Some(table), read))
    }

    pub(super) fn bounds(&self) -> &Bounds {
        &self.source.bounds
    }

    pub(super) fn folder(&self) -> PathBuf {
        self.source.report.borrow().file.parent().unwrap_or(Path::new("")).into()
    }
}

pub(super) struct Table<'a> {
    source: &'a Source,
    path: String,
    line: Option<usize>,
    present: Vec<Item<'a>>,
    unread: Vec<Item<'a>>,
    known: Vec<&'static str>,
}

impl<'a> Table<'a> {
    fn visit<T>(
        source: &'a Source,
        path: String,
        line: Option<usize>,
        entries: Option<&'a DeTable<'a>>,
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let mut entries: Vec<_> = entries.into_iter().flatten().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let mut table = Self { source, path, line, unread: vec![], present: vec![], known: vec![] };
        for (key, value) in entries {
            let line = source.line_at(key.span().start);
            let key = key.get_ref().as_ref();
            table.present.push(Item { key, value: value.get_ref(), path: table.path_to(key), line, source });
        }
        table.unread.clone_from(&table.present);
        let result = read(&mut table);
        table.unread.iter().for_each(|item| source.error(Some(item.line), table.unknown(item)));
        result
    }

    pub(super) fn place(&self) -> Place {
        self.source.place(self.line)
    }

    /// With the resources within each key, whether they are written as a table or as in `"cpus:4;mem:64"`.
    pub(super) fn key_places(&self) -> KeyPlaces {
        let mut places = KeyPlaces::default();
        for Item { key, value, line, .. } in &self.present {
            let in_table = value.as_table().into_iter().flat_map(|table| table.keys());
            let in_table =
                in_table.map(|name| (name.get_ref().as_ref(), self.source.line_at(name.span().start)));
            let in_text = value.as_str().unwrap_or_default().split(';');
            let in_text = in_text.filter_map(|pair| Some((pair.split_once(':')?.0.trim(), *line)));
            let within = in_table.chain(in_text).take(MOST_RESOURCES);
            let within = within.map(|(name, line)| (format!("{}.{name}", clip(key, LONGEST_IN_PATH)), line));
            let all = within.chain([((*key).into(), *line)]);
            places.0.extend(all.map(|(key, line)| (key, self.source.place(Some(line)))));
        }
        places
    }

    pub(super) fn bounds(&self) -> &Bounds {
        &self.source.bounds
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.present.iter().any(|item| item.key == key)
    }

    pub(super) fn error(&self, cause: &str) {
        self.source.error(self.line, format!("{}: {cause}", self.path));
    }

    pub(super) fn require(&self, key: &str, example: &str) {
        if !self.has(key) {
            self.source.error(self.line, format!("{} is missing; for example: {example}", self.path_to(key)));
        }
    }

    pub(super) fn require_together(&self, one: &str, other: &str) {
        if self.has(one) != self.has(other) {
            self.error(&format!("`{one}` and `{other}` go together"));
        }
    }

    pub(super) fn value<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&Item<'a>) -> Result<T, String>,
    ) -> Option<T> {
        self.take(key)?.read(read)
    }

    /// Leaves `setting` as it is if the key is missing or wrong.
    pub(super) fn set<T, Stated: Into<T>>(
        &mut self,
        key: &'static str,
        setting: &mut T,
        read: impl FnOnce(&Item<'a>) -> Result<Stated, String>,
    ) {
        if let Some(stated) = self.value(key, read) {
            *setting = stated.into();
        }
    }

    /// A missing table reads as an empty one.
    pub(super) fn section<T: Default>(&mut self, key: &'static str, read: impl FnOnce(&mut Self) -> T) -> T {
        match self.take(key) {
            Some(item) => item.table(read).unwrap_or_default(),
            None => Self::visit(self.source, self.path_to(key), None, None, read),
        }
    }

    /// An array of tables.
    pub(super) fn sections<T>(&mut self, key: &'static str, mut read: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let list = self.value(key, |item| match item.value {
            DeValue::Array(_) => Ok(item.elements()),
            _ => Err(format!("this is a list of rules; start each with [[{key}]], in double brackets")),
        });
        list.iter().flatten().filter_map(|item| item.table(&mut read)).collect()
    }

    /// Reports a key that is out of place here, with `cause`.
    pub(super) fn refuse(&mut self, key: &str, cause: &str) {
        for item in self.unread.extract_if(.., |item| item.key == key) {
            item.read(|_| Err::<(), _>(cause.into()));
        }
    }

    /// All entries, for a table whose keys the user chooses.
    pub(super) fn entries(&mut self) -> Vec<Item<'a>> {
        std::mem::take(&mut self.unread)
    }

    fn take(&mut self, key: &'static str) -> Option<Item<'a>> {
        self.known.push(key);
        let index = self.unread.iter().position(|item| item.key == key)?;
        Some(self.unread.remove(index))
    }

    fn path_to(&self, key: &str) -> String {
        let key = clip(key, LONGEST_IN_PATH);
        if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) }
    }

    fn unknown(&self, item: &Item<'_>) -> String {
        let place =
            if self.path.is_empty() { "at the top level".into() } else { format!("in {}", self.path) };
        let hint = match (nearest(item.key, self.known.iter().copied()), self.path.strip_prefix("groups.")) {
            (Some(key), _) => format!("did you mean `{key}`?"),
            (None, Some(parent)) if item.value.is_table() => {
                format!("for a subgroup write [groups.\"{parent}/{}\"]", item.key)
            }
            (None, _) => format!("the keys are {}", self.known.join(", ")),
        };
        format!("unknown key `{}` {place}; {hint}", item.key)
    }
}
