//! What each history of events is taken to mean.

use super::*;

#[derive(Clone, Copy, Debug)]
enum Step {
    Ask,
    End,
    /// One task of 2 cpus that uses up its offer, on a new agent or where it launched before.
    Fill,
    Refill,
    LaunchAndLeaveRoom,
    DeclineScrap,
    /// An offer of 2 cpus.
    DeclineSmall,
    DeclineAmple,
    DeclineWhereItLaunched,
    FailHold,
    Wait(u64),
}

use Step::*;

fn task() -> Quantities {
    [("cpus", 2.0), ("mem", 512.0)].into()
}

fn after(steps: &[Step], has_min_offer: bool) -> Demand {
    let mut demand = Demand::default();
    let mut now = Instant::now();
    let launch = |used_up_offer, had_launched_there| {
        let cpus = Scalar::ONE * 2;
        Event::Launched(Launch {
            tasks: 1,
            used_up_offer,
            left_a_cpu: true,
            is_spark_executor: false,
            cpus,
            had_launched_there,
        })
    };
    let decline = |fit, next_guess, had_launched_there| {
        Event::Declined(Declined { fit, next_guess: Scalar::ONE * next_guess, had_launched_there })
    };
    for step in steps {
        let event = match step {
            Ask => Event::Asked,
            End => Event::TaskEnded,
            Fill => launch(true, false),
            Refill => launch(true, true),
            LaunchAndLeaveRoom => launch(false, false),
            DeclineScrap => decline(Fit::TooSmall, 1, false),
            DeclineSmall => decline(Fit::Enough, 4, false),
            DeclineAmple => decline(Fit::Ample, 8, false),
            DeclineWhereItLaunched => decline(Fit::Enough, 4, true),
            FailHold => Event::HoldFailed,
            Wait(seconds) => {
                now += Duration::from_secs(*seconds);
                demand.advance(now, has_min_offer);
                continue;
            }
        };
        if matches!(event, Event::Launched(_)) {
            demand.learn_shape(task());
        }
        demand.observe(event, now);
    }
    demand
}

#[test]
fn each_history_gives_its_demand_and_its_size_with_or_without_a_min_offer() {
    let last = || Size::LikeTheLast(task());
    let doubled = || Size::Guessed(Scalar::ONE * 4);
    let cases: [(&[Step], Wants, Size); 20] = [
        (&[Ask], Wants::Surely, Size::Unknown),
        (&[Ask, Wait(600)], Wants::Surely, Size::Unknown),
        (&[Ask, DeclineSmall, Wait(600)], Wants::Surely, doubled()),
        (&[Ask, DeclineSmall, DeclineScrap, Ask], Wants::Surely, doubled()),
        (&[Ask, DeclineSmall, FailHold], Wants::No, Size::Unknown),
        (&[Ask, DeclineAmple], Wants::Maybe, Size::Unknown),
        (&[Ask, DeclineAmple, Wait(6)], Wants::No, Size::Unknown),
        (&[Ask, Fill], Wants::Surely, last()),
        (&[Ask, Fill, DeclineScrap, FailHold], Wants::Surely, last()),
        (&[Ask, Fill, DeclineSmall, DeclineAmple], Wants::Maybe, last()),
        (&[Ask, Fill, DeclineSmall, Wait(6)], Wants::No, last()),
        (&[Ask, Fill, Ask, DeclineSmall], Wants::Surely, doubled()),
        (&[Ask, LaunchAndLeaveRoom], Wants::No, last()),
        (&[Ask, LaunchAndLeaveRoom, End], Wants::Maybe, last()),
        (&[Ask, LaunchAndLeaveRoom, End, Fill], Wants::Maybe, last()),
        (&[Ask, LaunchAndLeaveRoom, End, Fill, Fill], Wants::Surely, last()),
        (&[Ask, Refill, Refill, Refill, DeclineAmple], Wants::Surely, last()),
        (&[Ask, Fill, DeclineAmple, Fill, DeclineAmple, Fill, DeclineAmple], Wants::Surely, last()),
        (&[Ask, Fill, DeclineAmple, End, Fill, DeclineAmple, End, Fill, DeclineAmple], Wants::No, last()),
        (&[Ask, Refill, Refill, Refill, DeclineWhereItLaunched, Wait(6)], Wants::No, last()),
    ];
    for (steps, wants, size) in cases {
        for has_min_offer in [false, true] {
            let demand = after(steps, has_min_offer);
            assert_eq!((demand.wants(), demand.size()), (wants, size.clone()), "{steps:?}");
            assert_eq!(demand.waiting_since().is_some(), wants != Wants::No, "{steps:?}");
        }
    }
}

#[test]
fn one_with_a_min_offer_that_sees_nothing_is_taken_to_ask_again() {
    let steps = [Ask, LaunchAndLeaveRoom, Wait(16)];
    assert_eq!(after(&steps, true).wants(), Wants::Surely);
    assert_eq!(after(&steps, false).wants(), Wants::No);
}
