//! Who lost tasks to whom, from the decision log, which outlasts both sides and the gate.

use std::collections::BTreeMap;

use super::active_state::ActiveState;
use crate::api::{Explanation, Rival};
use crate::engine::Reason;
use crate::model::Entry;
use crate::util::text::counted;

const MOST_NAMED: usize = 3;

/// The id and the name of the framework that a task was preempted for. They are in the entry's action.
pub(super) fn winner_of(entry: &Entry) -> Option<(&str, &str)> {
    if entry.reason != Reason::Preempted.as_str() || entry.observed {
        return None;
    }
    let (start, _) = entry.action.rsplit_once("), toward ")?;
    let (start, id) = start.rsplit_once("\" (")?;
    let (_, name) = start.rsplit_once(") for \"")?;
    Some((id, name))
}

impl ActiveState {
    pub(super) fn add_from_log(&self, explanation: &mut Explanation) {
        let entries = self.gate.observers().decision_log.entries();
        let own = explanation.framework.id.as_str();
        let mut victims = Rivals::default();
        let mut winners = Rivals::default();
        explanation.log_entries =
            entries.iter().filter(|entry| entry.framework.as_deref() == Some(own)).count();
        for entry in entries {
            let Some((winner, victim)) = winner_of(&entry).zip(entry.framework.as_deref()) else { continue };
            if winner.0 == own {
                victims.count((victim, entry.name.as_deref().unwrap_or_default()), &entry);
            }
            if victim == own {
                winners.count(winner, &entry);
            }
        }
        explanation.preempted_from = victims.ranked();
        explanation.preempted_for = winners.ranked();
        explanation.explanation.extend(describe(&explanation.preempted_from));
    }
}

#[derive(Default)]
struct Rivals(BTreeMap<String, Rival>);

impl Rivals {
    fn count(&mut self, (id, name): (&str, &str), entry: &Entry) {
        let new = || Rival { id: id.into(), name: name.into(), ..Rival::default() };
        let rival = self.0.entry(id.into()).or_insert_with(new);
        rival.tasks += entry.count;
        rival.last_time = entry.last_time;
    }

    /// The latest first.
    fn ranked(self) -> Vec<Rival> {
        let mut rivals = Vec::from_iter(self.0.into_values());
        rivals.sort_by(|one, other| other.last_time.total_cmp(&one.last_time));
        rivals
    }
}

fn describe(victims: &[Rival]) -> Option<String> {
    let (named, others) = victims.split_at(victims.len().min(MOST_NAMED));
    let named =
        named.iter().map(|victim| format!("{} of {:?}", counted(victim.tasks as usize, "task"), victim.name));
    let others =
        (!others.is_empty()).then(|| format!("some of {}", counted(others.len(), "other framework")));
    let list = named.chain(others).reduce(|all, next| format!("{all} and {next}"))?;
    Some(format!("To make room for it, the gate has preempted {list}."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_passes_for_another_winner_and_an_observed_preemption_has_none() {
        let decoy = r#"t) for "x" (F9), toward "#;
        let action = format!("kill task {decoy} (cpus:2) for {decoy:?} (F1), toward its fair share");
        let entry = Entry { reason: "preempted".into(), action, ..Entry::default() };
        assert_eq!(winner_of(&entry).map(|(id, _)| id), Some("F1"));
        assert_eq!(winner_of(&Entry { observed: true, ..entry }), None);
    }
}
