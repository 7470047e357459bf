//! Picks the few words that tell frameworks of one name apart.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use crate::api::Parent;
use crate::engine::FrameworkStatus;
use crate::gate::observe::Observers;
use crate::model::{Command, secrets};

const MOST_WORDS: usize = 2;
const LONGEST_WORD: usize = 40;
/// How many of a framework's commands a word must be in, to be the framework's and not one task's.
const SAMPLES: usize = 3;
/// These differ for any two Spark jobs.
const PLUMBING: [&str; 3] = ["--driver-url", "--executor-id", "--hostname"];
const MOST_TRAITS: usize = 400;

/// Lists of words about one framework, the most telling list first.
pub(super) type Traits = Vec<Vec<String>>;

pub(super) fn traits(observers: &Observers, status: &FrameworkStatus, parent: Option<Parent>) -> Traits {
    let parent = parent.and_then(|parent| parent.command).unwrap_or_default();
    let labels =
        status.info.labels.iter().map(|(key, value)| format!("{key}={}", secrets::mask_value(key, value)));
    let commands = observers.task_commands.of(&status.id, SAMPLES);
    let lines: Vec<_> = commands.iter().map(|(_, launched)| words(&launched.command.line)).collect();
    let in_all = |pairs: fn(&Command) -> &[(String, String)]| {
        let words =
            |command| pairs(command).iter().take(MOST_TRAITS).map(|(name, value)| format!("{name}={value}"));
        common(&Vec::from_iter(commands.iter().map(|(_, launched)| words(&launched.command).collect())))
    };
    let host = status.info.hostname.iter().map(|host| format!("host={host}"));
    let mut traits = vec![
        vec![format!("user={}", status.info.user)],
        words(&parent),
        labels.take(MOST_TRAITS).collect(),
        in_all(|command| &command.labels),
        common(&lines),
        in_all(|command| &command.environment),
        host.collect(),
        lines.into_iter().next().unwrap_or_default(),
    ];
    let id = status.id.text();
    let says_nothing =
        |word: &String| word.contains(&id) || PLUMBING.iter().any(|flag| word.starts_with(flag));
    traits.iter_mut().for_each(|list| list.retain(|word| !says_nothing(word)));
    traits
}

/// A flag and its value are one word.
fn words(line: &str) -> Vec<String> {
    let mut rest = line.split_whitespace().peekable();
    let mut words = Vec::new();
    while words.len() < MOST_TRAITS
        && let Some(word) = rest.next()
    {
        let value =
            rest.next_if(|next| word.starts_with('-') && !word.contains('=') && !next.starts_with('-'));
        words.push(value.map_or(word.into(), |value| format!("{word} {value}")));
    }
    words
}

fn common(lists: &[Vec<String>]) -> Vec<String> {
    let others: Vec<BTreeSet<_>> = lists.iter().skip(1).map(BTreeSet::from_iter).collect();
    lists
        .iter()
        .take(1)
        .flatten()
        .filter(|word| others.iter().all(|other| other.contains(word)))
        .cloned()
        .collect()
}

/// For each framework, the words that the fewest others have.
pub(super) fn distinguish(frameworks: &[Traits]) -> Vec<Option<String>> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for word in frameworks.iter().flat_map(|traits| BTreeSet::from_iter(traits.iter().flatten())) {
        *counts.entry(word).or_default() += 1;
    }
    let pick = |traits: &Traits| {
        let count = |word: &String| counts[word.as_str()];
        let fewest = traits.iter().flatten().map(count).min().filter(|fewest| *fewest < frameworks.len())?;
        let list = traits.iter().find(|list| list.iter().any(|word| count(word) == fewest))?;
        let rare = list.iter().filter(|word| count(word) == fewest).take(MOST_WORDS);
        Some(Vec::from_iter(rare.map(|word| shorten(word, &counts))).join(" "))
    };
    frameworks.iter().map(pick).collect()
}

/// Keeps the place where a long word parts from the one most like it.
fn shorten(word: &str, all: &BTreeMap<&str, usize>) -> String {
    let before = all.range::<str, _>((Unbounded, Excluded(word))).next_back();
    let neighbours = before.into_iter().chain(all.range::<str, _>((Excluded(word), Unbounded)).next());
    let alike =
        neighbours.map(|(other, _)| word.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count());
    let start = alike
        .max()
        .unwrap_or(0)
        .saturating_sub(LONGEST_WORD / 2)
        .min(word.len().saturating_sub(LONGEST_WORD));
    let end = word.floor_char_boundary(start + LONGEST_WORD);
    let start = word.floor_char_boundary(start);
    let dots = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", dots(start > 0), &word[start..end], dots(end < word.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told(lines: &[&str]) -> Vec<Option<String>> {
        distinguish(&Vec::from_iter(lines.iter().map(|line| vec![words(line)])))
    }

    #[test]
    fn only_what_differs_is_shown() {
        let found = told(&[
            "run -v --market emea --env prod",
            "run -v --market apac --env test",
            "run -v --market amer --env test",
        ]);
        assert_eq!(
            found,
            ["--market emea --env prod", "--market apac", "--market amer"].map(|text| Some(text.into()))
        );
        assert_eq!(told(&["run", "run"]), [None, None]);
    }

    #[test]
    fn a_long_word_keeps_the_part_that_differs() {
        let [one, other] = ["emea", "apac"].map(|market| format!("hdfs://{0}/{market}/{0}", "é".repeat(70)));
        let found = told(&[&one, &other]);
        assert!(
            found[0].as_ref().is_some_and(|text| text.contains("/emea/") && text.len() < 50),
            "{found:?}"
        );
    }
}
