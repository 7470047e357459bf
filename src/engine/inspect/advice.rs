//! What would remove an obstacle, with the key and the line of the config to change.

use std::path::Path;

use super::diagnosis::{Diagnostician, largest_user};
use super::obstacle::{Ceiling, Obstacle};
use super::wait::ahead_in_group;
use super::words::amount;
use crate::engine::reason::Reason;
use crate::engine::shares::measure::Fraction;
use crate::engine::state::{Framework, Member, Node, NodeKey};
use crate::model::AgentId;
use crate::policy::{Origin, Place};

pub(crate) struct Advice {
    /// Empty if there is nothing to do.
    pub sentence: String,
    /// The key that it speaks of, and its line or that of the table where it belongs.
    pub key: Option<String>,
    pub place: Option<Place>,
}

/// A key of the config, with the kind of table that it belongs in.
struct Setting {
    key: String,
    table: String,
    origin: Origin,
}

pub(super) struct Adviser<'a> {
    pub case: Diagnostician<'a>,
    pub main_file: &'a Path,
}

impl Adviser<'_> {
    pub(super) fn advise(&self, obstacle: &Obstacle) -> Advice {
        let Diagnostician { state, framework, .. } = self.case;
        let own = |key: &str| self.setting(framework.node(), key);
        match obstacle {
            Obstacle::None => plain(""),
            Obstacle::Bypassing => plain("Point it at the gate's address."),
            Obstacle::Disconnected => plain("It gets offers once it subscribes again."),
            Obstacle::Paused => plain("`offergate resume` ends the pause."),
            Obstacle::Suppressed => plain("Only its own REVIVE changes that."),
            Obstacle::UsageUnknown => {
                plain("If this lasts, `offergate status` says why; the gate may lack operator credentials.")
            }
            Obstacle::Queued => match state.groups().full_ceiling(framework.first_member().node()) {
                Some(full) => self.change(
                    "It gets offers when one of them leaves, or if you raise",
                    self.setting(full, "limits.frameworks"),
                ),
                None => plain(""),
            },
            Obstacle::OverBudget(group) => {
                self.change("It gets more at once if you raise", self.setting(*group, "budget"))
            }
            Obstacle::Reached(ceiling) if ceiling.reason == Reason::MaxOffer => {
                self.change("It can launch again if you raise", self.setting_of(ceiling))
            }
            Obstacle::Reached(ceiling) if ceiling.reason == Reason::GroupAtLimit && self.is_behind_in_group() => self.change(
                "What is freed under that limit goes to those before it in its group. It gets more if you raise",
                own("priority"),
            ),
            Obstacle::Reached(ceiling) => {
                let start = "It gets more when tasks under that limit end, or if you raise";
                let mut advice = self.change(start, self.setting_of(ceiling));
                let is_left_out =
                    ceiling.reason == Reason::GroupAtLimit && framework.ledger.usage().is_zero();
                if is_left_out && !state.policy().may_preempt() {
                    advice.sentence +=
                        " Running tasks make way for it only with `preemptible` and `share_preempt_after`.";
                }
                advice
            }
            Obstacle::MayBeTooLow(ceiling) => self.change(
                "If it has a task that needs more, make that task smaller or raise",
                self.setting_of(ceiling),
            ),
            Obstacle::NoAgentFits(name) => match own(&format!("min_offer.{name}")) {
                setting @ Setting { origin: Origin::Key(_), .. } => {
                    let most = amount(name, state.agents().largest().get(name));
                    self.change(
                        &format!("It gets offers if you add a larger agent, or set at most {most} for"),
                        setting,
                    )
                }
                _ => plain(
                    "That comes from its own offer_filters, so it needs a larger agent or other filters.",
                ),
            },
            Obstacle::BelowMinOffer => self.change("If it can do with less, lower", own("min_offer")),
            Obstacle::Penalised => {
                let deadline = framework.contended_hold().as_secs_f64();
                let start = format!(
                    "Strikes fade if it answers offers within {deadline:.1}s, and `offergate forgive` clears them. \
                     If it needs longer, set"
                );
                self.change(
                    &start,
                    own(if framework.contended_hold() < framework.rule.settings.hold {
                        "contended_hold"
                    } else {
                        "hold"
                    }),
                )
            }
            Obstacle::Backlog => plain("It gets offers again once it has caught up."),
            Obstacle::Declining => self.advise_decliner(),
            Obstacle::Yielding(agent) => self.advise_yielder(agent.as_ref()),
            Obstacle::AgentKept(id) => {
                self.change("It may use that agent if you put its group in", self.keeper_of(id))
            }
            Obstacle::RoomKept(id) => {
                let keepers = state.agents().get(id).into_iter().flat_map(|agent| agent.holds.for_groups());
                match keepers.map(|(group, _)| group).find(|group| !framework.group().is_within(group)) {
                    Some(group) => {
                        let table = format!("table for the group \"{group}\"");
                        let origin = state.policy().origin_in_group(group, "keep_free");
                        self.change(
                            "It gets that room if you lower",
                            Setting { key: "keep_free".into(), table, origin },
                        )
                    }
                    None => plain(""),
                }
            }
            Obstacle::NotOffered(_) | Obstacle::Withheld(_) => plain("No key of the gate changes that."),
            Obstacle::QuotaLimit(_) => plain(
                "It gets more when tasks in that role end, or if you raise the limit with the master's UPDATE_QUOTA call.",
            ),
            Obstacle::QuotaGuarantee(_) => plain(
                "It gets more when tasks end or agents join, or if you lower that guarantee with the master's UPDATE_QUOTA call.",
            ),
            Obstacle::HeldAtMaster(_) => plain(
                "The gate cannot take those back. Point that framework at the gate, end it with `offergate kill`, or give the master an --offer_timeout.",
            ),
            Obstacle::InactiveAgents => plain(
                "`offergate agents` lists them, and the master's REACTIVATE_AGENT call ends a deactivation.",
            ),
            Obstacle::Fragmented(_) if state.policy().sharing.pack || !framework.is_enforced() => plain(
                "It gets room when those tasks end, when an agent joins, or with a smaller task. Running tasks make way only by preemption.",
            ),
            Obstacle::Fragmented(_) => Advice {
                key: Some("sharing.pack".into()),
                ..plain(
                    "It gets room when those tasks end, when an agent joins, or with a smaller task. New tasks keep to the agents that suit them if you set `pack = true` under [sharing].",
                )
            },
            Obstacle::ClusterFull if !framework.is_enforced() => {
                plain("It gets resources when tasks end or agents join.")
            }
            Obstacle::ClusterFull => self.to_come_first(
                "It gets resources when tasks end or agents join, and more of what is freed if you",
            ),
        }
    }

    fn advise_yielder(&self, agent: Option<&AgentId>) -> Advice {
        let Diagnostician { state, framework, .. } = self.case;
        match agent.and_then(|id| self.case.holder_of(id)) {
            Some((holder, _)) if holder.is_enforced() => {
                let origin = state.policy().origin_in_rule(&holder.info, "contended_hold");
                let table = "[[frameworks]] rule for the holder".into();
                self.change(
                    "`offergate reclaim` takes the holder's offers back now. They come back sooner by themselves if you lower",
                    Setting { key: "contended_hold".into(), table, origin },
                )
            }
            Some(_) => {
                plain("The holder is only observed, so its offers come back only with `offergate reclaim`.")
            }
            None if !framework.is_enforced() => {
                plain("It gets offers when the master's own sharing comes to it.")
            }
            None => {
                self.to_come_first("It comes first again once others have their share. That is sooner if you")
            }
        }
    }

    fn advise_decliner(&self) -> Advice {
        let Diagnostician { framework, .. } = self.case;
        let could_see_more =
            !self.case.has_seen_the_largest_agent() && self.case.trimming_ceilings().is_empty();
        if self.case.knows_its_tasks() || !could_see_more || !framework.is_enforced() {
            return plain("Its own log may say more. `offergate revive` clears its filters.");
        }
        let start =
            "If its task is larger than those offers, the gate gathers room for it once you give its size as";
        self.change(start, self.setting(framework.node(), "min_offer"))
    }

    /// Ends a sentence with the first thing that puts another framework before this one.
    fn to_come_first(&self, start: &str) -> Advice {
        let framework = self.case.framework;
        if let Some((group, resource)) = self.case.rivals_guarantee() {
            return self
                .change(&format!("{start} lower"), self.setting(group, &format!("guarantees.{resource}")));
        }
        let setting = if self.is_behind_in_group() {
            self.setting(framework.node(), "priority")
        } else {
            self.weight()
        };
        self.change(&format!("{start} raise"), setting)
    }

    fn is_behind_in_group(&self) -> bool {
        ahead_in_group(self.case.state, self.case.framework).iter().any(|other| other.is_claiming())
    }

    /// The weight that counts against the framework that runs the most: that of the level where their groups part.
    fn weight(&self) -> Setting {
        let Diagnostician { state, framework, .. } = self.case;
        let arena = self.fullest_group();
        let others = state.members().filter(|other| {
            other.key != framework.key
                && arena.is_none_or(|group| state.groups().path(other.node()).contains(&group))
        });
        let Some(rival) = largest_user(others.map(Member::framework), &self.case.scarcest_resource()) else {
            return self.setting(framework.node(), "weight");
        };
        let own_path = state.groups().path(framework.node());
        let rivals_path = state.groups().path(rival.first_member().node());
        let parting = own_path.iter().zip(rivals_path).find(|(own, theirs)| own != theirs);
        let Some((own, theirs)) = parting else { return self.setting(framework.node(), "weight") };
        let mut setting = self.setting(*own, "weight");
        // One rule or pattern for both would raise the rival's weight too.
        if setting.origin == self.setting_for(rival, *theirs, "weight").origin {
            setting.origin = Origin::Nowhere;
        }
        setting
    }

    /// The group above it whose limit is nearest to being reached, unless the cluster is fuller. Its rivals are in there.
    fn fullest_group(&self) -> Option<NodeKey> {
        let groups = self.case.state.groups();
        let fullness = |key: &NodeKey| {
            let Node { load, limits, .. } = groups.node(*key);
            Fraction::from(load.used.dominant_fraction(limits))
        };
        let above = groups
            .path(self.case.framework.node())
            .iter()
            .copied()
            .filter(|key| groups.node(*key).is_group());
        let of_cluster = Fraction::from(groups.used().dominant_fraction(groups.total()));
        above.max_by_key(fullness).filter(|group| fullness(group) > of_cluster)
    }

    fn keeper_of(&self, id: &AgentId) -> Setting {
        let state = self.case.state;
        let origin =
            state.agents().get(id).map(|agent| state.policy().origin_in_agent_rule(&agent.host, "only"));
        Setting {
            key: "only".into(),
            table: "[[agents]] rule".into(),
            origin: origin.unwrap_or(Origin::Nowhere),
        }
    }

    fn setting_of(&self, Ceiling { reason, node, resource }: &Ceiling) -> Setting {
        self.setting(
            *node,
            &format!("{}.{resource}", if *reason == Reason::MaxOffer { "max_offer" } else { "limits" }),
        )
    }

    fn setting(&self, node: NodeKey, key: &str) -> Setting {
        self.setting_for(&self.case.framework, node, key)
    }

    fn setting_for(&self, framework: &Framework, node: NodeKey, key: &str) -> Setting {
        let policy = self.case.state.policy();
        let node = self.case.state.groups().node(node);
        let (table, origin) = match node {
            Node { user: Some(user), .. } => {
                (format!("table for the {}", node.title()), policy.origin_in_user(user, key))
            }
            _ if node.is_group() => {
                (format!("table for the {}", node.title()), policy.origin_in_group(&node.group, key))
            }
            _ => ("[[frameworks]] rule for it".into(), policy.origin_in_rule(&framework.info, key)),
        };
        Setting { key: key.into(), table, origin }
    }

    /// Ends a sentence with the setting.
    fn change(&self, start: &str, Setting { key, table, origin }: Setting) -> Advice {
        let (whereabouts, place) = match origin {
            Origin::Key(place) => (format!("at {}", place.within(self.main_file)), Some(place)),
            Origin::Table(place) => {
                (format!("in the table at {}", place.within(self.main_file)), Some(place))
            }
            Origin::Order(id) => (format!("in override {id}"), None),
            Origin::Nowhere => (format!("in a new {table}"), None),
        };
        Advice { sentence: format!("{start} `{key}` {whereabouts}."), key: Some(key), place }
    }
}

/// Advice that names no key.
fn plain(sentence: &str) -> Advice {
    Advice { sentence: sentence.into(), key: None, place: None }
}
