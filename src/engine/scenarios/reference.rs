//! Weighted DRF by plain water-filling on one pool of resources. It shares no code with the engine.

pub(super) const RESOURCES: [&str; 4] = ["cpus", "mem", "disk", "gpus"];

pub(super) type Vector = [f64; 4];

#[derive(Debug)]
pub(super) enum Party {
    /// Its weight, its index and the shape of its tasks.
    Job(f64, usize, Vector),
    Group(f64, Vec<Self>),
}

/// How many tasks each job gets, in fractions, when all want more than there is.
pub(super) fn water_fill(parties: &[Party], total: Vector, jobs: usize) -> Vec<f64> {
    const DROP: f64 = 0.01;
    let mut tasks = vec![0.0; jobs];
    let mut free = total;
    while let Some((job, shape)) = neediest(parties, &tasks, total, free.map(|amount| amount / DROP)) {
        tasks[job] += DROP;
        (0..4).for_each(|index| free[index] -= shape[index] * DROP);
    }
    tasks
}

fn neediest(parties: &[Party], tasks: &[f64], total: Vector, room: Vector) -> Option<(usize, Vector)> {
    let candidates = parties.iter().filter_map(|party| {
        let (weight, next) = match party {
            Party::Job(weight, job, shape) => {
                (weight, (0..4).all(|i| shape[i] <= room[i]).then_some((*job, *shape))?)
            }
            Party::Group(weight, members) => (weight, neediest(members, tasks, total, room)?),
        };
        Some((dominant_share(held(party, tasks), total) / weight, next))
    });
    candidates.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, next)| next)
}

pub(super) fn dominant_share(amounts: Vector, total: Vector) -> f64 {
    (0..4).filter(|index| total[*index] > 0.0).map(|index| amounts[index] / total[index]).fold(0.0, f64::max)
}

fn held(party: &Party, tasks: &[f64]) -> Vector {
    match party {
        Party::Job(_, job, shape) => shape.map(|amount| amount * tasks[*job]),
        Party::Group(_, members) => members
            .iter()
            .map(|member| held(member, tasks))
            .fold([0.0; 4], |sum, part| std::array::from_fn(|index| sum[index] + part[index])),
    }
}
