//! The shares that weights and guarantees come to, for display and for preemption. Dividing offers needs
//! no such figure: it only ever asks who is next.

/// A group or a framework. All amounts are dominant shares.
pub(crate) struct Claimant {
    /// An earlier one.
    pub parent: Option<usize>,
    pub weight: f64,
    pub guarantee: f64,
    pub cap: f64,
    /// Its own, without its children's.
    pub demand: f64,
}

pub(crate) fn divide(mut claimants: Vec<Claimant>, capacity: f64) -> Vec<f64> {
    let (mut children, mut top) = (vec![Vec::new(); claimants.len()], Vec::new());
    for index in (0..claimants.len()).rev() {
        let Claimant { parent, cap, demand, .. } = claimants[index];
        claimants[index].demand = demand.min(cap);
        if let Some(parent) = parent {
            claimants[parent].demand += demand.min(cap);
        }
        parent.map_or(&mut top, |parent| &mut children[parent]).push(index);
    }
    let mut shares = vec![0.0; claimants.len()];
    fill(&claimants, &top, capacity, &mut shares);
    for (index, members) in children.iter().enumerate().filter(|(_, members)| !members.is_empty()) {
        fill(&claimants, members, shares[index], &mut shares);
    }
    shares
}

/// Raises the level of weighted shares until `capacity` is used or all have what they want.
fn fill(claimants: &[Claimant], members: &[usize], capacity: f64, shares: &mut [f64]) {
    let guaranteed = |index: &usize| claimants[*index].guarantee.min(claimants[*index].demand);
    let scale = (capacity / members.iter().map(guaranteed).sum::<f64>()).min(1.0);
    let at = |level: f64, index: &usize| {
        let Claimant { weight, demand, .. } = claimants[*index];
        (level * weight).max(guaranteed(index) * scale).min(demand)
    };
    let lightest = members.iter().map(|index| claimants[*index].weight).fold(1.0, f64::min);
    let (mut low, mut high) = (0.0, capacity / lightest);
    for _ in 0..50 {
        let level = f64::midpoint(low, high);
        if members.iter().map(|index| at(level, index)).sum::<f64>() > capacity {
            high = level
        } else {
            low = level
        }
    }
    for index in members {
        // An empty sum is -0, which would be printed so.
        shares[*index] = (at(high, index).abs() * 1e9).round() / 1e9;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn greedy(parent: Option<usize>, weight: f64) -> Claimant {
        Claimant { parent, weight, guarantee: 0.0, cap: 1.0, demand: 1.0 }
    }

    #[test]
    fn guarantees_come_first_and_what_is_not_wanted_is_lent() {
        let claimants = vec![
            Claimant { guarantee: 0.6, demand: 0.0, ..greedy(None, 1.0) },
            greedy(Some(0), 1.0),
            greedy(Some(0), 2.0),
            greedy(None, 1.0),
            Claimant { cap: 0.1, ..greedy(None, 5.0) },
            Claimant { demand: 0.0, ..greedy(None, 5.0) },
        ];
        assert_eq!(divide(claimants, 1.0), [0.6, 0.2, 0.4, 0.3, 0.1, 0.0]);
    }

    #[test]
    fn no_share_is_minus_zero() {
        assert!(divide(vec![Claimant { demand: -0.0, ..greedy(None, 1.0) }], -0.0)[0].is_sign_positive());
    }
}
