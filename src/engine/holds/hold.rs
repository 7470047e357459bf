//! Room on one agent that is kept for somebody. There is one kind of hold, with three causes.

use crate::engine::ids::FrameworkKey;
use crate::model::Quantities;
use crate::policy::GroupPath;

#[derive(Clone, PartialEq)]
pub(crate) enum HeldFor {
    /// Room is gathered for a task that fits nowhere. Its owner's earmark says until when.
    LargeTask(FrameworkKey),
    /// An ACCEPT of a trial offer waits for its victims to end.
    Launch(FrameworkKey),
    /// The group's `keep_free`. Others may have the rest of the agent.
    KeepFree(GroupPath),
}

pub(crate) struct Hold {
    pub for_whom: HeldFor,
    pub amounts: Quantities,
}

/// Those of one agent. It has at most one for a large task, and one for a launch.
#[derive(Default)]
pub(crate) struct Holds(Vec<Hold>);

impl Holds {
    pub(crate) fn place(&mut self, hold: Hold) {
        self.0.push(hold);
    }

    pub(crate) fn lift(&mut self, for_whom: &HeldFor) {
        self.0.retain(|hold| hold.for_whom != *for_whom);
    }

    pub(crate) fn for_large_task(&self) -> Option<(FrameworkKey, &Quantities)> {
        self.0.iter().find_map(|hold| match hold.for_whom {
            HeldFor::LargeTask(owner) => Some((owner, &hold.amounts)),
            _ => None,
        })
    }

    pub(crate) fn for_launch(&self) -> Option<(FrameworkKey, &Quantities)> {
        self.0.iter().find_map(|hold| match hold.for_whom {
            HeldFor::Launch(owner) => Some((owner, &hold.amounts)),
            _ => None,
        })
    }

    pub(crate) fn for_groups(&self) -> impl Iterator<Item = (&GroupPath, &Quantities)> {
        self.0.iter().filter_map(|hold| match &hold.for_whom {
            HeldFor::KeepFree(group) => Some((group, &hold.amounts)),
            _ => None,
        })
    }

    /// The sum of what is kept free for the groups that `is_counted` picks.
    pub(crate) fn kept_for(&self, is_counted: impl Fn(&GroupPath) -> bool) -> Quantities {
        let counted = self.for_groups().filter(|(group, _)| is_counted(group));
        counted.fold(Quantities::default(), |sum, (_, amounts)| sum + amounts)
    }
}
