//! Finds the rules that can never match, because an earlier one matches all that they do.

use std::collections::BTreeMap;

use super::MOST_COMPARED;
use crate::config::report::Report;
use crate::policy::Place;
use crate::policy::matcher::{Conditions, Subject};
use crate::policy::pattern::{Pattern, literal_start};
use crate::policy::prefix_index::PrefixIndex;

/// The rules so far, each under one of its conditions. A rule that it shadows must meet that condition too.
#[derive(Default)]
struct Earlier<'a> {
    by_subject: BTreeMap<&'a Subject, PrefixIndex>,
    /// The first that matches everything.
    catch_all: Option<usize>,
}

pub(super) fn shadowed(rules: Vec<(&Place, &Conditions)>, always_there: &[Subject], report: &mut Report) {
    let mut earlier = Earlier::default();
    for (position, (place, conditions)) in rules.iter().enumerate() {
        let shadowing =
            earlier.candidates(conditions).filter(|other| rules[*other].1.shadows(conditions, always_there));
        let Some(first) = shadowing.min().map(|other| rules[other].0) else {
            earlier.add(position, conditions.narrowing(always_there));
            continue;
        };
        let first = match first.line {
            Some(line) if first.file == place.file => format!("on line {line}"),
            _ => format!("at {}", first.within(&report.file)),
        };
        report.warn(place, format!("this rule can never match: the one {first} comes first"));
    }
}

impl<'a> Earlier<'a> {
    fn candidates(&self, later: &Conditions) -> impl Iterator<Item = usize> {
        let indexed = later.0.iter().filter_map(|(subject, pattern)| {
            Some(self.by_subject.get(subject)?.starts_of(pattern.first()).take(MOST_COMPARED))
        });
        indexed.flatten().chain(self.catch_all)
    }

    /// Under the condition that the fewest others have, as with one user among the rules for one role.
    fn add(&mut self, position: usize, conditions: impl Iterator<Item = (&'a Subject, &'a Pattern)>) {
        let rivals = |(subject, pattern): &(&Subject, &Pattern)| {
            self.by_subject.get(subject).map_or(0, |index| index.count(literal_start(pattern.first())))
        };
        let Some((subject, pattern)) = conditions.min_by_key(rivals) else {
            self.catch_all.get_or_insert(position);
            return;
        };
        let index = self.by_subject.entry(subject).or_default();
        for glob in pattern.texts() {
            index.insert(literal_start(glob), position);
        }
    }
}
