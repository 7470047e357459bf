//! A diagnosis in plain sentences: what is in the way, and what would change it.

use std::time::{Duration, Instant};

use super::diagnosis::{Obstacle, policy_obstacle};
use super::history::describe_budget;
use crate::engine::share;
use crate::engine::state::{Framework, Node, NodeKey, State};
use crate::engine::tuning::SCAN;
use crate::model::{AgentId, Name, Quantities, Scalar};
use crate::policy::units::{NEVER, show_duration};
use crate::text::counted;

pub(super) fn describe(state: &State, framework: &Framework, obstacle: &Obstacle) -> Vec<String> {
    Words { state, framework }.describe(obstacle)
}

struct Words<'a> {
    state: &'a State,
    framework: &'a Framework,
}

impl Words<'_> {
    fn describe(&self, obstacle: &Obstacle) -> Vec<String> {
        let framework = self.framework;
        let mut sentences = self.describe_obstacle(obstacle);
        if let count @ 1.. = framework.stats.declined_trimmed {
            let place =
                if matches!(obstacle, Obstacle::Filtered(_) | Obstacle::None) { 0 } else { sentences.len() };
            sentences.insert(place, format!(
                "It has declined every trimmed offer since it {} ({count} so far, the last with {}). If it has \
                 work, its task is larger than that, and it needs a higher limit or smaller tasks.",
                if framework.stats.first_launch.is_some() { "last launched" } else { "subscribed" },
                amounts(&framework.stats.last_declined_trimmed),
            ));
        }
        if !framework.is_enforced() && framework.session().is_some() {
            let would = policy_obstacle(self.state, framework)
                .map(|would| format!(" Enforced, it would be {}.", would.as_str()));
            sentences.push(format!(
                "It is only observed, so its offers are left as they are.{}",
                would.unwrap_or_default()
            ));
        }
        sentences.retain(|sentence| !sentence.is_empty());
        sentences
    }

    fn describe_obstacle(&self, obstacle: &Obstacle) -> Vec<String> {
        let framework = self.framework;
        let (cause, cure): (String, String) = match obstacle {
            Obstacle::None => (self.describe_offers(framework), String::new()),
            Obstacle::Bypassing => (
                "It is subscribed at the master, not through the gate, so no rule holds for it.".into(),
                "Point it at the gate's address.".into(),
            ),
            Obstacle::Disconnected => (
                format!("Its scheduler is not subscribed through this gate. It still uses {}.", amounts(framework.ledger.usage())),
                "It gets offers once it subscribes again.".into(),
            ),
            Obstacle::Paused => (
                match framework.paused_until.filter(|until| *until - self.state.now() < NEVER / 2) {
                    Some(until) => format!("An operator has paused it for another {}.", self.time_until(until)),
                    None => "An operator has paused it.".into(),
                },
                "`offergate resume` ends the pause.".into(),
            ),
            Obstacle::Suppressed => (
                "It has told the master that it wants no offers, with SUPPRESS.".into(),
                "Only its own REVIVE changes that.".into(),
            ),
            Obstacle::UsageUnknown => (
                "It has a limit, and the gate has not yet learnt from the master what it uses.".into(),
                "If this lasts, `offergate status` says why; the gate may lack operator credentials.".into(),
            ),
            Obstacle::Queued => (self.describe_queue(framework), "It gets offers when one of them leaves.".into()),
            Obstacle::OverBudget(place) => (
                describe_budget(self.state, self.state.groups().node(*place)).unwrap_or_default(),
                "Its tasks run on. A higher budget takes effect at once.".into(),
            ),
            Obstacle::AtLimit(name) => (
                format!("It {}", describe_limit(framework, self.state.groups().node(framework.node()), name)),
                format!("It gets more when its tasks end, or when its rule's limits.{name} is raised."),
            ),
            Obstacle::GroupAtLimit(place, name) | Obstacle::UserAtLimit(place, name) => {
                let node = self.state.groups().node(*place);
                let members = self.state.frameworks().filter(|other| self.is_under(other, *place));
                let kind = if node.user.is_some() { "user" } else { "group" };
                let largest = members.max_by_key(|other| other.ledger.usage().get(name) + other.offers.cost().get(name));
                let largest = largest.map(|other| format!(" {} has the largest part.", title(other)));
                let kept = Some(self.state.groups().kept_within(*place, framework.node()).get(name)).filter(|kept| !kept.is_zero());
                let kept = kept.map(|kept| format!(" It keeps {} free for groups in it.", amount(name, kept))).unwrap_or_default();
                (
                    format!("Its {} {}{kept}{}", node.title(), describe_limit(framework, node, name), largest.unwrap_or_default()),
                    format!("It gets more when tasks of the {kind} end, or when the {kind}'s limits.{name} is raised."),
                )
            }
            Obstacle::Penalised => (
                format!(
                    "It has {} for sitting on offers, so for another {} it gets only what nobody else wants.",
                    counted(framework.penalty.strikes() as usize, "strike"),
                    self.time_until(framework.penalty.ends_at().unwrap_or(self.state.now())),
                ),
                format!(
                    "Strikes fade if it answers offers within {}. `offergate forgive` clears them.",
                    format_args!("{:.1}s", framework.penalty.deadline(framework.rule.settings.contended_hold).as_secs_f64()),
                ),
            ),
            Obstacle::ClusterFull => (
                self.describe_shortage(),
                "It gets resources when tasks end or agents join. A higher weight gives it more of what is freed.".into(),
            ),
            Obstacle::AgentKept => (
                "The only agents with room for it are kept for other groups, or from everybody.".into(),
                "Add its group to `only` in their [[agents]] rule.".into(),
            ),
            Obstacle::RoomKept => (
                "The only room for it is kept free for other groups.".into(),
                "It gets resources when tasks end, or when their keep_free is lowered.".into(),
            ),
            Obstacle::Filtered(ends) => (
                format!("It has declined all that is free, and the first of its filters runs for another {}.", self.time_until(*ends)),
                "`offergate revive` clears its filters.".into(),
            ),
            Obstacle::Yielding(agent) => (
                self.describe_rival(agent),
                "Its turn comes when the other has had its share or declines. A higher weight brings that sooner.".into(),
            ),
        };
        vec![cause, cure]
    }

    fn describe_offers(&self, framework: &Framework) -> String {
        let Some(oldest) = framework.offers.shown().map(|shown| shown.since).min() else {
            return "Nothing is in its way. There is room for it, and an offer is due.".into();
        };
        let held =
            framework.offers.shown().fold(Quantities::default(), |sum, shown| sum + shown.view.quantities());
        format!(
            "Nothing is in its way. It holds {} with {}, the oldest for {}.",
            counted(framework.offers.shown().len(), "offer"),
            amounts(&held),
            seconds(self.state.now() - oldest),
        )
    }

    fn describe_queue(&self, framework: &Framework) -> String {
        let groups = self.state.groups();
        let is_full = |key: &NodeKey| {
            groups.node(*key).max_frameworks.is_some_and(|most| groups.node(*key).load.admitted >= most)
        };
        let Some(full) = groups.ceiling_keys(framework.node()).rfind(is_full) else {
            return "It waits for a place in its group.".into();
        };
        let (node, earlier) =
            (groups.node(full), self.state.indexes().admission_queue.range(..framework.arrived));
        let ahead = earlier.filter(|(_, key)| self.is_under(&self.state[**key], full));
        format!(
            "Its {} runs {} at a time and has {}. It is number {} in line.",
            node.title(),
            counted(node.max_frameworks.unwrap_or_default(), "framework"),
            node.load.admitted,
            ahead.count() + 1,
        )
    }

    fn describe_shortage(&self) -> String {
        let need = self.framework.need().map_or("both cpus and memory".into(), |need| amounts(&need));
        let (total, used) = (self.state.agents().total(), self.state.groups().used());
        let core = |all: &Quantities| {
            amounts(&[Name::Cpus, Name::Mem].map(|name| (name.clone(), all.get(&name))).into_iter().collect())
        };
        let mut sentence =
            format!("No agent has {need} free for it. The cluster runs {} of {}.", core(&used), core(total));
        let others = self.state.frameworks().filter(|other| other.key != self.framework.key);
        let running = others.filter(|other| !other.ledger.usage().is_zero());
        if let Some(largest) = running.max_by(|one, other| self.share(one).total_cmp(&self.share(other))) {
            sentence += &format!(" {} has the most, {:.0}%.", title(largest), self.share(largest) * 100.0);
        }
        sentence
    }

    fn describe_rival(&self, id: &AgentId) -> String {
        let agent = self.state.agents().get(id);
        let host = agent.map(|agent| agent.host.name()).unwrap_or_default();
        let holds =
            |other: &Framework| other.offers.shown().take(SCAN).any(|shown| shown.view.offer.agent == *id);
        let next = agent.and_then(|agent| agent.promised_to().or(agent.earmarked_for()).or(agent.reviving()));
        let next = next.filter(|other| *other != self.framework.key).and_then(|other| self.state.get(other));
        let (rival, how) = match (self.state.frameworks().find(|other| holds(other)), next) {
            (Some(holder), _) => (holder, "on offer to"),
            (None, Some(next)) => (next, "going to"),
            (None, None) => return format!("What is free on {host:?} is on its way to another framework."),
        };
        let own = self.framework;
        format!(
            "What is free on {host:?} is {how} {}, which has {:.0}% of the cluster at weight {}. This one has {:.0}% at weight {}.",
            title(rival),
            self.share(rival) * 100.0,
            rival.rule.settings.weight,
            self.share(own) * 100.0,
            own.rule.settings.weight,
        )
    }

    fn is_under(&self, framework: &Framework, node: NodeKey) -> bool {
        self.state.groups().ceiling_keys(framework.node()).any(|key| key == node)
    }

    fn share(&self, framework: &Framework) -> f64 {
        share::dominant(framework.ledger.usage(), self.state.agents().total())
    }

    fn time_until(&self, moment: Instant) -> String {
        seconds(moment - self.state.now())
    }
}

fn describe_limit(framework: &Framework, node: &Node, name: &Name) -> String {
    let mut words =
        format!("uses {} of its limit of {}", node.load.used.get(name), amount(name, node.limits.get(name)));
    let (offered, need) = (node.load.shown.get(name), framework.need().unwrap_or_default().get(name));
    if !offered.is_zero() {
        words += &format!(", and has {offered} more on offer");
    }
    if !need.is_zero() && node.load.used.get(name) + offered < node.limits.get(name) {
        words += &format!(", which leaves less than the {need} that a task takes");
    }
    words + "."
}

fn title(framework: &Framework) -> String {
    format!("{:?} ({})", framework.info.name, framework.id)
}

fn amount(name: &Name, amount: Scalar) -> String {
    format!("{amount} {}{name}", if matches!(name, Name::Mem | Name::Disk) { "MiB " } else { "" })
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
    show_duration(Duration::from_secs(duration.as_secs_f64().ceil() as u64))
}
