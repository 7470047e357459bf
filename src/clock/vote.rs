//! Which of several clocks to believe. Each is given as its *offset*: what it read when the monotonic clock read 0.

/// In seconds. Clocks that are closer than this agree.
const TOLERANCE: f64 = 5.0;
/// In seconds. Several witnesses may share one machine and its clock, so even a majority must last this long.
const PATIENCE: f64 = 300.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Witness {
    Own,
    Master,
    /// Whichever has answered last.
    Agent,
}

#[derive(Default)]
pub(super) struct Vote {
    /// For each [`Witness`].
    offsets: [Option<f64>; 3],
    verdict: Option<f64>,
    /// The offset if no time has passed since an earlier run.
    earliest: Option<f64>,
    outvoted_since: Option<f64>,
}

impl Vote {
    pub(super) fn verdict(&self) -> Option<f64> {
        self.verdict
    }

    pub(super) fn note(&mut self, witness: Witness, offset: f64) {
        self.offsets[witness as usize] = Some(offset);
    }

    /// A verdict that puts the present before that run is void. Count again after this.
    pub(super) fn resume(&mut self, earliest: f64, known: Option<f64>) {
        self.earliest = Some(earliest);
        self.verdict = self.verdict.filter(|verdict| *verdict > earliest - TOLERANCE).or(known);
    }

    /// `now` is by the monotonic clock.
    pub(super) fn count(&mut self, now: f64) {
        let Some(leader) = self.leader() else { return };
        let mut verdict = self.verdict.unwrap_or(leader);
        if self.support(verdict) >= self.support(leader) {
            self.outvoted_since = None;
        } else if now - *self.outvoted_since.get_or_insert(now) >= PATIENCE {
            verdict = leader;
        }
        let own = self.offsets[Witness::Own as usize];
        self.verdict = Some(own.filter(|own| agree(*own, verdict)).unwrap_or(verdict));
    }

    /// The witnesses against the verdict, each with how far it is ahead.
    pub(super) fn dissent(&self) -> impl Iterator<Item = (Witness, f64)> {
        [Witness::Own, Witness::Master, Witness::Agent].into_iter().filter_map(|witness| {
            let (offset, verdict) = self.offsets[witness as usize].zip(self.verdict)?;
            (!agree(offset, verdict)).then_some((witness, offset - verdict))
        })
    }

    /// The one that most agree with. Of equals the least surprising, and with nothing to go by the cluster's.
    fn leader(&self) -> Option<f64> {
        let surprise = |offset: f64| match (self.verdict, self.earliest) {
            (Some(verdict), _) => (offset - verdict).abs(),
            (None, Some(earliest)) if offset > earliest - TOLERANCE => offset - earliest,
            (None, _) => f64::INFINITY,
        };
        self.offsets.into_iter().flatten().max_by(|one, other| {
            self.support(*one).cmp(&self.support(*other)).then(surprise(*other).total_cmp(&surprise(*one)))
        })
    }

    fn support(&self, offset: f64) -> usize {
        self.offsets.into_iter().flatten().filter(|other| agree(offset, *other)).count()
    }
}

fn agree(one: f64, other: f64) -> bool {
    (one - other).abs() <= TOLERANCE
}

#[cfg(test)]
mod tests {
    use super::*;

    const YEAR: f64 = 3.0e7;

    fn verdict(vote: &mut Vote, now: f64, own: f64, master: f64) -> f64 {
        vote.note(Witness::Own, own);
        vote.note(Witness::Master, master);
        vote.count(now);
        vote.verdict().unwrap()
    }

    #[test]
    fn one_wrong_clock_never_moves_the_time_and_small_steps_are_followed() {
        let vote = &mut Vote::default();
        assert_eq!(verdict(vote, 0.0, 0.0, 0.4), 0.0);
        for now in [1.0, 1.0e3, 1.0e6] {
            assert_eq!(verdict(vote, now, YEAR, 0.4), 0.0);
        }
        assert_eq!(Vec::from_iter(vote.dissent()), [(Witness::Own, YEAR)]);
        assert_eq!(verdict(vote, 2.0e6, 0.2, -YEAR), 0.2);
        assert_eq!(verdict(vote, 3.0e6, 0.3, -YEAR), 0.3);
    }

    #[test]
    fn clocks_that_jump_together_are_believed_only_if_they_stay() {
        let vote = &mut Vote::default();
        for (now, clocks, expected) in
            [(0.0, 0.0, 0.0), (1.0, YEAR, 0.0), (9.0, 0.0, 0.0), (400.0, YEAR, 0.0), (701.0, YEAR, YEAR)]
        {
            assert_eq!(verdict(vote, now, clocks, clocks), expected, "at {now}");
        }
    }

    #[test]
    fn at_a_start_the_last_run_decides_between_two_clocks() {
        for (own, master, earliest) in [
            (YEAR, 0.0, Some(-60.0)),
            (-YEAR, 0.0, Some(-60.0)),
            (0.0, YEAR, Some(-60.0)),
            (0.0, -YEAR, Some(-60.0)),
            (YEAR, 0.0, None),
        ] {
            assert_eq!(verdict(&mut Vote { earliest, ..Vote::default() }, 0.0, own, master), 0.0);
        }
        let vote = &mut Vote::default();
        vote.resume(-60.0, Some(0.0));
        assert_eq!(verdict(vote, 0.0, YEAR, YEAR), 0.0);

        let standby = &mut Vote { earliest: Some(-2.0 * YEAR), ..Vote::default() };
        assert_eq!(verdict(standby, 0.0, -YEAR, 0.0), -YEAR);
        standby.resume(-10.0, None);
        assert_eq!(verdict(standby, 1.0, -YEAR, 0.0), 0.0);
    }
}
