//! Agents that a new master knows nothing of, because its registry is empty.
//!
//! Their tasks run on, so the gate awaits them as a master awaits those in its registry.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::model::{AgentId, Snapshot};

/// Mesos's default and least `--agent_reregister_timeout`.
pub(crate) const REREGISTER_TIMEOUT: Duration = Duration::from_secs(600);

/// When a master was elected, in seconds since 1970 by its own clock. It tells one term from another.
pub(super) type Elected = Option<f64>;

#[derive(Default)]
pub(super) struct AbsentAgents {
    /// What the last snapshot listed.
    listed: Vec<AgentId>,
    /// The leader before that snapshot and after it, or `None` before the first.
    terms: Option<[Elected; 2]>,
    /// With when each is given up.
    awaited: BTreeMap<AgentId, Instant>,
}

impl AbsentAgents {
    pub(super) fn is_first(&self) -> bool {
        self.terms.is_none()
    }

    /// For a gate that has restarted, and knows only that it `launched` something there at that time.
    pub(super) fn restore(
        &mut self,
        agent: AgentId,
        launched: f64,
        elected: f64,
        (now, unix_now): (Instant, f64),
    ) {
        let led_for = Duration::try_from_secs_f64(unix_now - elected).unwrap_or_default();
        if launched < elected {
            self.awaited.insert(agent, now + REREGISTER_TIMEOUT.saturating_sub(led_for));
        }
    }

    /// Adds the awaited agents to `snapshot.recovering`. `elected` was asked for after the snapshot.
    pub(super) fn review(&mut self, snapshot: &mut Snapshot, elected: Elected, now: Instant) {
        let is_listed =
            |agent: &AgentId| snapshot.agents.contains_key(agent) || snapshot.recovering.contains(agent);
        let terms = self.terms.unwrap_or([elected; 2]);
        // An agent that the same master has stopped listing is one that it has given up.
        if terms != [elected; 2] {
            let missing = self.listed.drain(..).filter(|agent| !is_listed(agent));
            self.awaited.extend(missing.map(|agent| (agent, now + REREGISTER_TIMEOUT)));
        }
        self.awaited.retain(|agent, given_up| now < *given_up && !is_listed(agent));
        self.terms = Some([terms[1], elected]);
        self.listed.clear();
        self.listed.extend(snapshot.agents.keys().chain(&snapshot.recovering).cloned());
        snapshot.recovering.extend(self.awaited.keys().cloned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::AgentState;

    fn recovering(absent: &mut AbsentAgents, listed: &[&str], elected: f64, now: Instant) -> Vec<String> {
        let mut snapshot = Snapshot::default();
        snapshot.agents.extend(listed.iter().map(|agent| (AgentId::from(*agent), AgentState::default())));
        absent.review(&mut snapshot, Some(elected), now);
        snapshot.recovering.iter().map(AgentId::text).collect()
    }

    #[test]
    fn agents_that_a_new_master_lacks_are_awaited_until_they_are_back_or_given_up() {
        let absent = &mut AbsentAgents::default();
        let now = Instant::now();
        assert!(recovering(absent, &["a", "b", "removed"], 1.0, now).is_empty());
        assert!(recovering(absent, &["a", "b"], 1.0, now).is_empty());
        assert_eq!(recovering(absent, &["new"], 2.0, now), ["a", "b"]);
        assert_eq!(recovering(absent, &["a", "new"], 2.0, now + REREGISTER_TIMEOUT / 2), ["b"]);
        assert!(recovering(absent, &["a"], 2.0, now + REREGISTER_TIMEOUT).is_empty());
    }

    #[test]
    fn a_restart_between_a_snapshot_and_the_question_after_it_is_noticed() {
        let absent = &mut AbsentAgents::default();
        let now = Instant::now();
        recovering(absent, &["a"], 1.0, now);
        recovering(absent, &["a"], 2.0, now);
        assert_eq!(recovering(absent, &[], 2.0, now), ["a"]);
    }

    #[test]
    fn a_restarted_gate_awaits_what_it_launched_on_before_a_recent_election() {
        let now = Instant::now();
        for (launched, unix_now, awaited) in [(900.0, 1100.0, 1), (1050.0, 1100.0, 0), (900.0, 1700.0, 0)] {
            let absent = &mut AbsentAgents::default();
            absent.restore("a".into(), launched, 1000.0, (now, unix_now));
            assert_eq!(recovering(absent, &[], 1000.0, now).len(), awaited);
        }
    }
}
