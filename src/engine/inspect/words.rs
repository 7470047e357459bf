//! An obstacle in plain sentences, with amounts, and with what is not known.

use std::time::{Duration, Instant};

use super::diagnosis::{Diagnostician, largest_user};
use super::experience::{Failures, Intervention};
use super::fragments::Fragments;
use super::history::describe_budget;
use super::obstacle::{Ceiling, Obstacle};
use super::quotas::Shortfall;
use super::room::inactive_room;
use crate::engine::reason::Reason;

use crate::engine::shares::measure::{self, cpus_and_memory};
use crate::engine::state::{Framework, Member, NodeKey, State};
use crate::engine::tuning::SAMPLE;
use crate::model::{AgentId, Name, Quantities, Scalar, secrets};
use crate::policy::units::{NEVER, show_amount, show_seconds};
use crate::util::text::{clip, counted};

const LONGEST_FAILURE: usize = 300;

pub(super) fn describe(case: Diagnostician<'_>, obstacle: &Obstacle) -> String {
    let words = Words { case, state: case.state, framework: case.framework };
    let decided = Reason::named(obstacle.as_str()).filter(|reason| *reason != Reason::Filtered);
    let decided = decided.and_then(|reason| case.intervention(reason)).map(|one| words.decisions(one));
    words.cause(obstacle) + &decided.unwrap_or_default()
}

pub(super) fn describe_failures(Diagnostician { state, framework, .. }: Diagnostician<'_>) -> Option<String> {
    let Failures { count, last, cause } = framework.experience.failures.as_ref()?;
    let which = if *count == 1 {
        "Its last task to end failed".into()
    } else {
        format!("Its last {count} tasks to end failed, the last")
    };
    Some(format!(
        "{which} {} ago with {:?}.",
        seconds(state.now() - *last),
        clip(&secrets::mask(cause), LONGEST_FAILURE)
    ))
}

pub(super) fn describe_observation(case: Diagnostician<'_>) -> Option<String> {
    if case.framework.session().is_none() || case.framework.is_enforced() {
        return None;
    }
    let would = case.in_policy().first().map(|would| format!(" Enforced, it would be {}.", would.as_str()));
    Some(format!("It is only observed, so its offers are left as they are.{}", would.unwrap_or_default()))
}

/// With no room to offer it, the gate cannot learn whether that still holds.
pub(super) fn describe_contentment(case: Diagnostician<'_>, binding: Option<&Obstacle>) -> Option<String> {
    let is_content = binding?.is_lack_of_room() && !case.framework.seems_to_want_more();
    is_content.then(|| "It left room unused when it last saw some, so it may want no more.".into())
}

struct Words<'a> {
    case: Diagnostician<'a>,
    state: &'a State,
    framework: Member<'a>,
}

impl Words<'_> {
    fn cause(&self, obstacle: &Obstacle) -> String {
        let Self { state, framework, .. } = *self;
        match obstacle {
            Obstacle::None => self.offers(),
            Obstacle::Bypassing => {
                "It is subscribed at the master, not through the gate, so no rule holds for it.".into()
            }
            Obstacle::Disconnected => {
                format!(
                    "Its scheduler is not subscribed through this gate. It still uses {}.",
                    amounts(framework.ledger.usage())
                )
            }
            Obstacle::Paused => {
                match framework.standing.paused_until().filter(|until| *until - state.now() < NEVER / 2) {
                    Some(until) => {
                        format!("An operator has paused it for another {}.", self.time_until(until))
                    }
                    None => "An operator has paused it.".into(),
                }
            }
            Obstacle::Suppressed => "It has told the master that it wants no offers, with SUPPRESS.".into(),
            Obstacle::UsageUnknown => {
                "It has a limit, and the gate has not yet learnt from the master what it uses.".into()
            }
            Obstacle::Queued => self.queue(),
            Obstacle::OverBudget(group) => {
                describe_budget(state, state.groups().node(*group)).unwrap_or_default()
            }
            Obstacle::Reached(ceiling) => self.reached(ceiling),
            Obstacle::MayBeTooLow(ceiling) => self.trimming(ceiling),
            Obstacle::NoAgentFits(name) => format!(
                "Its min_offer is {}, and no agent has more than {}.",
                amount(name, framework.rule.min_offer.get(name)),
                number(name, state.agents().largest().get(name))
            ),
            Obstacle::BelowMinOffer => {
                format!(
                    "Some agents have room, but less than its min_offer of {}.",
                    amounts(&framework.rule.min_offer)
                )
            }
            Obstacle::Penalised => self.hoarding(),
            Obstacle::Backlog => "Its scheduler is far behind in reading its events.".into(),
            Obstacle::Declining => self.declines(),
            Obstacle::Yielding(agent) => self.rival(agent.as_ref()),
            Obstacle::AgentKept(id) => format!(
                "{} has room for it, but is kept for other groups, or from everybody.",
                self.agent(id)
            ),
            Obstacle::RoomKept(id) => {
                format!("{} has room for it, but that is kept free for other groups.", self.agent(id))
            }
            Obstacle::NotOffered(id) => self.not_offered(id),
            Obstacle::Withheld(id) => format!(
                "{} has room for it, but the master does not offer it that agent. A quota or another framework at the master may be in the way.",
                self.agent(id)
            ),
            Obstacle::QuotaLimit(Shortfall { role, resource, bound, used }) => format!(
                "The master's quota limits the role {:?} to {}, and that role uses {}.",
                role.text(),
                amount(resource, *bound),
                number(resource, *used)
            ),
            Obstacle::QuotaGuarantee(Shortfall { role, resource, bound, used }) => format!(
                "The master keeps what is free for the role {:?}, which uses {} of the {} that its quota guarantees.",
                role.text(),
                number(resource, *used),
                amount(resource, *bound)
            ),
            Obstacle::HeldAtMaster(key) => {
                let held = state[*key].sync.hoard().map(|hoard| {
                    format!(
                        "{} for {}",
                        amounts(&cpus_and_memory(&hoard.amounts)),
                        seconds(state.now() - hoard.since)
                    )
                });
                format!(
                    "{} goes around the gate, and has held offers of {}.",
                    title(&state[*key]),
                    held.unwrap_or_default()
                )
            }
            Obstacle::InactiveAgents => {
                let (count, room) = inactive_room(state);
                let agents = counted(count, "deactivated, draining or disconnected agent");
                format!("The master makes no offers of the {} on {agents}.", amounts(&cpus_and_memory(&room)))
            }
            Obstacle::Fragmented(fragments) => self.fragmentation(fragments),
            Obstacle::ClusterFull => self.shortage(),
        }
    }

    fn decisions(&self, Intervention { sent_back, trimmed, since, .. }: &Intervention) -> String {
        let done =
            [("trimmed", trimmed), ("sent back", sent_back)].into_iter().filter(|(_, count)| **count > 0);
        let done = Vec::from_iter(done.map(|(verb, count)| format!("{verb} {}", counted(*count, "offer"))));
        format!(
            " For this reason the gate has {} in the last {}.",
            done.join(" and "),
            seconds(self.state.now() - *since)
        )
    }

    fn offers(&self) -> String {
        let shown = || self.framework.offers.shown();
        let Some(oldest) = shown().map(|shown| shown.since).min() else {
            return "Nothing is in its way. There is room for it, and an offer is due.".into();
        };
        format!(
            "Nothing is in its way. It holds {} with {}, the oldest for {}.",
            counted(shown().len(), "offer"),
            amounts(&shown().fold(Quantities::default(), |sum, shown| sum + shown.view.quantities())),
            seconds(self.state.now() - oldest),
        )
    }

    fn queue(&self) -> String {
        let Some(full) = self.state.groups().full_ceiling(self.framework.first_member().node()) else {
            return "It is about to be let in.".into();
        };
        let node = self.state.groups().node(full);
        format!(
            "Its {} runs {} at a time and has {}. It is number {} in line.",
            node.title(),
            counted(node.max_frameworks.unwrap_or_default(), "framework"),
            node.load.admitted,
            ahead_in_line(self.state, &self.framework, full).len() + 1,
        )
    }

    fn reached(&self, Ceiling { reason, node: key, resource: name }: &Ceiling) -> String {
        let node = self.state.groups().node(*key);
        let need = self.framework.need().unwrap_or_default().get(name);
        if *reason == Reason::MaxOffer {
            let most = amount(name, self.framework.rule.max_offer.get(name));
            return format!(
                "Its max_offer is {most}, which is less than the {} that it needs for a task.",
                number(name, need)
            );
        }
        let limit = node.limits.get(name);
        let used = self.case.lasting_use(*key).get(name);
        let who = if node.is_group() { format!("Its {}", node.title()) } else { "It".into() };
        let unenforced = self.state.groups().used_by_twin(*key).get(name);
        let mut words = if unenforced.is_zero() {
            who
        } else {
            format!(
                "{who} uses {}, but {} of that in frameworks that are only observed or go around the gate, which its \
                 limit does not count. Without them it",
                amount(name, used + unenforced),
                number(name, unenforced)
            )
        };
        words += &format!(" uses {} of its limit of {}", number(name, used), amount(name, limit));
        if !need.is_zero() && used < limit {
            let offered = node.load.shown.get(name) - self.framework.offers.cost().get(name);
            let kept = self.state.groups().kept_within(*key, self.framework.node()).get(name);
            if !offered.is_zero() {
                words += &format!(", and has {} more on offer", number(name, offered));
            }
            if !kept.is_zero() {
                words += &format!(", and keeps {} free for groups in it", number(name, kept));
            }
            words += &format!(", which leaves less than the {} that it needs for a task", number(name, need));
        }
        let members =
            self.state.frameworks().filter(|other| node.is_group() && is_under(self.state, other, *key));
        format!("{words}.{}", self.most(members, name))
    }

    fn trimming(&self, Ceiling { reason, node, resource: name }: &Ceiling) -> String {
        let node = self.state.groups().node(*node);
        let limit = number(name, node.limits.get(name));
        let cause = match reason {
            Reason::MaxOffer => "its max_offer".into(),
            Reason::AtLimit => format!("its limit of {limit}"),
            _ => format!("the limit of {limit} of its {}", node.title()),
        };
        let shown = amount(name, self.framework.experience.declined.trimmed_to.amounts.get(name));
        format!(
            "Its offers are trimmed to at most {shown} because of {cause}, and it launches nothing on them."
        )
    }

    fn hoarding(&self) -> String {
        let unanswered = match self.framework.experience.unanswered {
            0 => String::new(),
            count => format!("It has let {} expire since it last answered one. ", counted(count, "offer")),
        };
        let strikes = counted(self.framework.penalty.strikes() as usize, "strike");
        format!("{unanswered}It has {strikes} for sitting on offers, so other frameworks come first.")
    }

    /// Mesos never says why a framework declines, so this gives what speaks for one cause or another.
    fn declines(&self) -> String {
        let experience = &self.framework.experience;
        let since = if experience.first_launch.is_some() { "last launched" } else { "subscribed" };
        let answers = match experience.declined.count {
            0 => "It left room unused when it last answered an offer.".into(),
            count => format!(
                "It has declined {} of up to {} since it {since}.",
                counted(count, "offer"),
                amounts(&experience.declined.largest)
            ),
        };
        let is_running = !self.framework.ledger.usage().is_zero();
        let meaning = match &experience.failures {
            Some(failures) if failures.count > 1 || !is_running => {
                "It may be avoiding the agents on which its tasks have failed."
            }
            _ if self.case.knows_its_tasks() => {
                "There was room for tasks like its last, so it seems to have all that it wants."
            }
            _ if self.case.has_seen_the_largest_agent() => {
                "It has launched nothing, and no agent has more than that. The gate cannot tell whether it has no work, \
                 or tasks that fit no agent."
            }
            _ => {
                "It has launched nothing. The gate cannot tell whether it has no work, or tasks that need more than that."
            }
        };
        format!("{answers} {meaning}")
    }

    fn rival(&self, id: Option<&AgentId>) -> String {
        let state = self.state;
        if let Some((id, (holder, since))) = id.and_then(|id| Some((id, self.case.holder_of(id)?))) {
            let time = seconds(state.now() - since);
            return format!(
                "{} has room for it, but {} has held the offer for {time}.",
                self.agent(id),
                title(holder)
            );
        }
        let own = self.framework;
        let holds = |other: &&Framework| {
            other.offers.shown().take(SAMPLE).any(|shown| Some(&shown.view.offer.agent) == id)
        };
        let agent = id.and_then(|id| state.agents().get(id));
        let next = agent.and_then(|agent| agent.next_taker());
        let others = next.and_then(|key| state.get(key));
        let rival = state.frameworks().filter(holds).chain(others).find(|other| other.key != own.key);
        let standing = |framework: &Framework| {
            let share = measure::dominant(framework.ledger.usage(), state.agents().total());
            format!("{:.0}% of the cluster at weight {}", share * 100.0, framework.rule.settings.weight)
        };
        let example = rival.map(|rival| format!(", such as {}, which has {}", title(rival), standing(rival)));
        format!(
            "What is free goes to other frameworks{}. This one has {}.",
            example.unwrap_or_default(),
            standing(&own)
        )
    }

    fn not_offered(&self, id: &AgentId) -> String {
        let Self { state, framework, .. } = *self;
        let cause = match state.agents().get(id) {
            Some(agent) if agent.kind().has_gpus && !framework.info.takes_gpus => {
                "It has GPUs, and the framework lacks the GPU_RESOURCES capability"
            }
            Some(agent) if agent.kind().is_remote && !framework.info.is_region_aware => {
                "It is in another region, and the framework lacks the REGION_AWARE capability"
            }
            _ => "The framework's own offer constraints rule it out",
        };
        format!("{} has room for it, but the master does not offer it that agent. {cause}.", self.agent(id))
    }

    fn fragmentation(&self, fragments: &Fragments) -> String {
        let Fragments { need, free, agents, lacking, .. } = fragments;
        let free = amounts(&need.map(|name, _| free.get(name)));
        let lacks = Vec::from_iter(lacking.iter().map(|(name, count)| format!("{name} on {count}")));
        let main_user = fragments.main_user(self.state.agents().total());
        let whose = main_user.and_then(|(key, used)| {
            Some(format!(
                " The tasks of {} strand the most, with {} there.",
                title(self.state.get(key)?),
                amounts(used)
            ))
        });
        format!(
            "{free} are free on {}, but stranded: none of them has {} together. It lacks {}.{}",
            counted(*agents, "agent"),
            amounts(need),
            lacks.join(", and "),
            whose.unwrap_or_default()
        )
    }

    fn shortage(&self) -> String {
        let need = self.framework.need().map_or("both cpus and memory".into(), |need| amounts(&need));
        let used = cpus_and_memory(&self.state.groups().used());
        let total = cpus_and_memory(self.state.agents().total());
        let most = self.most(self.state.frameworks(), &self.case.scarcest_resource());
        format!(
            "No agent that it may use has {need} to spare. The cluster runs {} of {}.{most}",
            amounts(&used),
            amounts(&total)
        )
    }

    fn most<'f>(&self, frameworks: impl Iterator<Item = &'f Framework>, name: &Name) -> String {
        let Some(largest) = largest_user(frameworks, name) else { return String::new() };
        let who = if largest.key == self.framework.key { "This framework".into() } else { title(largest) };
        format!(" {who} has the most, with {}.", amount(name, largest.ledger.usage().get(name)))
    }

    fn agent(&self, id: &AgentId) -> String {
        format!(
            "The agent {:?}",
            self.state.agents().get(id).map(|agent| agent.host.name()).unwrap_or_default()
        )
    }

    fn time_until(&self, moment: Instant) -> String {
        seconds(moment - self.state.now())
    }
}

/// Those that wait for a place under the same limit, and come before the framework.
pub(super) fn ahead_in_line<'a>(
    state: &'a State,
    framework: &Framework,
    full: NodeKey,
) -> Vec<&'a Framework> {
    let earlier = state.line().into_iter().take_while(|key| *key != framework.key);
    earlier.map(|key| &state[key]).filter(|other| is_under(state, other, full)).collect()
}

pub(super) fn is_under(state: &State, framework: &Framework, node: NodeKey) -> bool {
    framework.members().flat_map(|member| state.groups().ceiling_keys(member.node())).any(|key| key == node)
}

pub(super) fn title(framework: &Framework) -> String {
    format!("{:?} ({})", framework.info.name, framework.id)
}

pub(super) fn amount(name: &Name, amount: Scalar) -> String {
    format!("{} {name}", number(name, amount))
}

/// With its unit, if it has one.
fn number(name: &Name, amount: Scalar) -> String {
    show_amount(&name.to_string(), amount.to_f64())
}

pub(super) fn amounts(all: &Quantities) -> String {
    let parts: Vec<_> =
        all.iter().filter(|(_, some)| !some.is_zero()).map(|(name, some)| amount(name, some)).collect();
    match parts.split_last() {
        None => "nothing".into(),
        Some((only, [])) => only.clone(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
    }
}

pub(super) fn seconds(duration: Duration) -> String {
    show_seconds(duration.as_secs_f64())
}
