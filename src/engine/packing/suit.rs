//! How well the shape of a task suits the shape of some room.
//!
//! It goes by the share that a framework would gain there. So where one resource is scarce for all, all suit alike.

use crate::model::{Name, Quantities};

/// A smaller difference is not worth sending an offer back for.
pub(crate) const CLEARLY: f64 = 1.5;

/// How many times as much `task` would make of the room as `other`.
pub(crate) fn advantage(task: &Quantities, other: &Quantities, room: &Quantities, total: &Quantities) -> f64 {
    gain(task, room, total) / gain(other, room, total)
}

/// 0 for an agent that such tasks would fill, and more the more of it they would strand.
pub(crate) fn grade(task: &Quantities, agent: &Quantities, total: &Quantities) -> u8 {
    let parts =
        [Name::Cpus, Name::Mem, Name::Gpus].map(|name| agent.get(&name).fraction_of(total.get(&name)));
    let most = parts.into_iter().fold(0.0, f64::max);
    (most / gain(task, agent, total)).log(CLEARLY) as u8
}

/// The share of the cluster that such tasks have once they fill the room. Parts of a task count, since what a large
/// task leaves is not stranded.
fn gain(task: &Quantities, room: &Quantities, total: &Quantities) -> f64 {
    let needed = task.iter().filter(|(_, amount)| !amount.is_zero());
    let tasks = needed.map(|(name, amount)| room.get(name).fraction_of(amount)).reduce(f64::min);
    tasks.unwrap_or(0.0) * task.dominant_fraction(total)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(cpus: f64, gibibytes: f64) -> Quantities {
        [("cpus", cpus), ("mem", gibibytes * 1024.0)].into()
    }

    #[test]
    fn each_shape_suits_its_kind_of_agent() {
        let total = shape(800.0, 3200.0);
        let wide = shape(2.0, 2.0);
        let deep = shape(1.0, 16.0);
        for (own, other, agent) in [(&wide, &deep, shape(32.0, 32.0)), (&deep, &wide, shape(8.0, 128.0))] {
            assert_eq!(advantage(own, other, &agent, &total), 4.0);
            assert_eq!([grade(own, &agent, &total), grade(other, &agent, &total)], [0, 3]);
        }
    }

    #[test]
    fn where_only_cpus_are_scarce_no_task_suits_better() {
        let total = shape(800.0, 6400.0);
        let tasks = [shape(1.0, 0.5), shape(4.0, 16.0)];
        for [task, other] in [[0, 1], [1, 0]] {
            assert!(advantage(&tasks[task], &tasks[other], &shape(7.0, 60.0), &total) < CLEARLY);
        }
    }
}
