//! A diagnosis in plain sentences: what is in the way, and what would change it.

use std::time::{Duration, Instant};

use super::Obstacle;
use crate::engine::framework::Framework;
use crate::engine::tree::Node;
use crate::engine::{Engine, Key, SCAN, counted};
use crate::model::{AgentId, Name, Quantities, Scalar};
use crate::policy::units::{NEVER, show_duration};

impl Engine {
    pub(super) fn describe(&self, key: Key, obstacle: &Obstacle) -> Vec<String> {
        let framework = &self.frameworks[key];
        let mut sentences = self.describe_obstacle(key, obstacle);
        if let (count @ 1.., last) = &framework.record.declined_trimmed {
            let place =
                if matches!(obstacle, Obstacle::Filtered(_) | Obstacle::None) { 0 } else { sentences.len() };
            sentences.insert(place, format!(
                "It has declined every trimmed offer since it {} ({count} so far, the last with {}). If it has \
                 work, its task is larger than that, and it needs a higher limit or smaller tasks.",
                if framework.record.first_launch.is_some() { "last launched" } else { "subscribed" },
                amounts(last),
            ));
        }
        if !framework.is_enforced() && framework.session(key).is_some() {
            let would =
                self.policy_obstacle(key).map(|would| format!(" Enforced, it would be {}.", would.as_str()));
            sentences.push(format!(
                "It is only observed, so its offers are left as they are.{}",
                would.unwrap_or_default()
            ));
        }
        sentences.retain(|sentence| !sentence.is_empty());
        sentences
    }

    fn describe_obstacle(&self, key: Key, obstacle: &Obstacle) -> Vec<String> {
        let framework = &self.frameworks[key];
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
                match framework.paused_until.filter(|until| *until - self.now < NEVER / 2) {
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
            Obstacle::AtLimit(name) => (
                format!("It {}", describe_limit(framework, self.tree.node(framework.node), name)),
                format!("It gets more when its tasks end, or when its rule's limits.{name} is raised."),
            ),
            Obstacle::GroupAtLimit(place, name) => {
                let node = self.tree.node(*place);
                let members = self.frameworks.values().filter(|other| other.group.is_within(&node.group));
                let largest = members.max_by_key(|other| other.ledger.usage().get(name) + other.tray.cost().get(name));
                let largest = largest.map(|other| format!(" {} has the largest part.", title(other)));
                (
                    format!("Its group \"{}\" {}{}", node.group, describe_limit(framework, node, name), largest.unwrap_or_default()),
                    format!("It gets more when tasks in the group end, or when the group's limits.{name} is raised."),
                )
            }
            Obstacle::Penalised => (
                format!(
                    "It has {} for sitting on offers, so for another {} it gets only what nobody else wants.",
                    counted(framework.conduct.strikes() as usize, "strike"),
                    self.time_until(framework.conduct.penalised_until().unwrap_or(self.now)),
                ),
                format!(
                    "Strikes fade if it answers offers within {}. `offergate forgive` clears them.",
                    format_args!("{:.1}s", framework.conduct.deadline(framework.settings.contended_hold).as_secs_f64()),
                ),
            ),
            Obstacle::ClusterFull => (
                self.describe_shortage(key),
                "It gets resources when tasks end or agents join. A higher weight gives it more of what is freed.".into(),
            ),
            Obstacle::AgentKept => (
                "The only agents with room for it are kept for other groups.".into(),
                "Add its group to `only` in their [[agents]] rule.".into(),
            ),
            Obstacle::Filtered(ends) => (
                format!("It has declined all that is free, and the first of its filters runs for another {}.", self.time_until(*ends)),
                "`offergate revive` clears its filters.".into(),
            ),
            Obstacle::Yielding(agent) => (
                self.describe_rival(key, agent),
                "Its turn comes when the other has had its share or declines. A higher weight brings that sooner.".into(),
            ),
        };
        vec![cause, cure]
    }

    fn describe_offers(&self, framework: &Framework) -> String {
        let Some(oldest) = framework.tray.shown().map(|shown| shown.since).min() else {
            return "Nothing is in its way. There is room for it, and an offer is due.".into();
        };
        let held =
            framework.tray.shown().fold(Quantities::default(), |sum, shown| sum + shown.view.quantities());
        format!(
            "Nothing is in its way. It holds {} with {}, the oldest for {}.",
            counted(framework.tray.shown().len(), "offer"),
            amounts(&held),
            seconds(self.now - oldest),
        )
    }

    fn describe_queue(&self, framework: &Framework) -> String {
        let is_full = |node: &&Node| node.max_frameworks.is_some_and(|most| node.load.admitted >= most);
        let Some(node) = self.tree.lineage(framework.node).rfind(is_full) else {
            return "It waits for a place in its group.".into();
        };
        let ahead = self
            .queue
            .range(..framework.arrived)
            .filter(|(_, key)| self.frameworks[**key].group.is_within(&node.group));
        format!(
            "Its group \"{}\" runs {} at a time and has {}. It is number {} in line.",
            node.group,
            counted(node.max_frameworks.unwrap_or_default(), "framework"),
            node.load.admitted,
            ahead.count() + 1,
        )
    }

    fn describe_shortage(&self, key: Key) -> String {
        let need = self.frameworks[key].need().map_or("both cpus and memory".into(), |need| amounts(&need));
        let (total, used) = self.totals();
        let core = |all: &Quantities| {
            amounts(&[Name::Cpus, Name::Mem].map(|name| (name.clone(), all.get(&name))).into_iter().collect())
        };
        let mut sentence =
            format!("No agent has {need} free for it. The cluster runs {} of {}.", core(&used), core(&total));
        let others = self.frameworks.iter().filter(|(other, f)| *other != key && !f.ledger.usage().is_zero());
        if let Some((_, largest)) = others.max_by(|(_, a), (_, b)| self.share(a).total_cmp(&self.share(b))) {
            sentence += &format!(" {} has the most, {:.0}%.", title(largest), self.share(largest) * 100.0);
        }
        sentence
    }

    fn describe_rival(&self, key: Key, id: &AgentId) -> String {
        let agent = self.cluster.get(id);
        let host = agent.map(|agent| agent.host.name()).unwrap_or_default();
        let holds =
            |other: &Framework| other.tray.shown().take(SCAN).any(|shown| shown.view.offer.agent == *id);
        let next =
            agent.and_then(|agent| agent.kept_for.or(agent.summons.as_ref().map(|summons| summons.key)));
        let next = next.filter(|other| *other != key).and_then(|other| self.frameworks.get(other));
        let (rival, how) = match (self.frameworks.values().find(|other| holds(other)), next) {
            (Some(holder), _) => (holder, "on offer to"),
            (None, Some(next)) => (next, "going to"),
            (None, None) => return format!("What is free on {host:?} is on its way to another framework."),
        };
        let own = &self.frameworks[key];
        format!(
            "What is free on {host:?} is {how} {}, which has {:.0}% of the cluster at weight {}. This one has {:.0}% at weight {}.",
            title(rival),
            self.share(rival) * 100.0,
            rival.settings.weight,
            self.share(own) * 100.0,
            own.settings.weight,
        )
    }

    fn share(&self, framework: &Framework) -> f64 {
        framework.ledger.usage().dominant_fraction(self.cluster.total())
    }

    fn time_until(&self, moment: Instant) -> String {
        seconds(moment - self.now)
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

fn amounts(all: &Quantities) -> String {
    let parts: Vec<_> =
        all.iter().filter(|(_, some)| !some.is_zero()).map(|(name, some)| amount(name, some)).collect();
    match parts.split_last() {
        None => "nothing".into(),
        Some((only, [])) => only.clone(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
    }
}

fn seconds(duration: Duration) -> String {
    show_duration(Duration::from_secs(duration.as_secs_f64().ceil() as u64))
}
