//! Prometheus metrics. Gauges are made afresh for each scrape, so a framework's series leave with it.

mod counters;
mod label;

use std::fmt;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::registry::Registry;

use super::active_state::ActiveState;
use super::overview::Overview;
use super::{Admin, Refusal, Result};
use crate::api::{Capacity, SWITCH_OFF};
use crate::engine::{FrameworkStatus, Reason};
use crate::model::{Mode, Name, Quantities};
use crate::util::logging;
use counters::GroupCounters;
use label::{Labels, label};

const MOST_FRAMEWORKS: usize = 10_000;
const MOST_AGENTS: usize = 2_000;
const MOST_GROUPS: usize = 2_000;
const MOST_RESOURCES: usize = 16;

type Samples = Vec<(Labels, f64)>;

/// The name, help and samples of each.
#[derive(Debug, Default)]
struct Gauges(Vec<(&'static str, &'static str, Samples)>);

pub(super) async fn scrape(State(admin): State<Admin>) -> Result<Response> {
    let body = admin.work_in(&admin.node.lanes.monitoring, |admin| {
        let mut registry = Registry::with_prefix("offergate");
        let mut gauges = Gauges::default();
        let mut body = String::new();
        registry.register("config_reloads", "Saves of the config, by result", admin.node.reloads.clone());
        registry.register(
            "log_lines_dropped",
            "Log lines that standard error did not take",
            ConstCounter::new(logging::dropped_lines()),
        );
        gauges.of_gate(admin);
        if let Some(active) = &admin.active {
            let overview = active.overview();
            register_meters(&mut registry, active);
            let spare = active.spare();
            gauges.of_cluster(active, &overview, &spare.stranded);
            gauges.of_capacity(active.capacity(&overview, spare));
            gauges.of_frameworks(&overview);
            gauges.of_groups(&overview);
            gauges.of_measured(active, &overview);
            registry.register_collector(Box::new(GroupCounters(active.gate.observers().group_totals.read())));
        }
        registry.register_collector(Box::new(gauges));
        text::encode(&mut body, &registry).map_err(Refusal::internal)?;
        Ok(body)
    });
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], body.await?)
        .into_response())
}

fn register_meters(registry: &mut Registry, active: &ActiveState) {
    let metrics = &active.gate.observers().metrics;
    // A series that starts at its first event hides that event from rate().
    for (reason, mode) in
        Reason::ALL.iter().flat_map(|reason| [(reason, Mode::Enforce), (reason, Mode::Observe)])
    {
        metrics.interventions.get_or_create_owned(&[("reason", reason.as_str()), ("mode", mode.as_str())]);
    }
    registry.register(
        "interventions",
        "Decisions; with mode=observe they were left undone",
        metrics.interventions.clone(),
    );
    registry.register(
        "call_seconds",
        "From reading a call to having the master's answer",
        metrics.calls.clone(),
    );
    registry.register(
        "offer_hold_seconds",
        "From showing offers to their answer or expiry",
        metrics.holds.clone(),
    );
    registry.register("subscribe_seconds", "From first contact to SUBSCRIBED", metrics.subscriptions.clone());
    registry.register("leader_changes", "Changes of the leading master", metrics.leader_changes.clone());
    registry.register(
        "steering_runs",
        "Allocation runs that the gate's revives started",
        metrics.steering_runs.clone(),
    );
    registry.register(
        "steering_cost",
        "What they cost the master, counted in offers",
        metrics.steering_cost.clone(),
    );
    registry.register("master_polls", "Readings of the master's state", metrics.polls.clone());
    registry.register("engine_inputs", "Inputs to the engine", metrics.engine_inputs.clone());
    registry.register(
        "engine_busy_seconds",
        "Time that the engine spent on inputs",
        metrics.engine_seconds.clone(),
    );
}

impl Gauges {
    fn of_gate(&mut self, admin: &Admin) {
        let node = &admin.node;
        let flags = [
            ("ready", "Whether /readyz is 200", admin.health().obstacle.is_none()),
            ("active", "Whether this gate serves, and is no standby", admin.active.is_some()),
            ("leader_known", "Whether a leading master answers", node.master.status().current().is_some()),
            (
                "config_valid",
                "Whether the last save of the config is in force",
                node.config.lock().error.is_none(),
            ),
            (
                "store_healthy",
                "Whether state is reaching the disk",
                node.store.trouble().or(node.usage.trouble()).is_none(),
            ),
            (
                "policies_differ",
                "Whether the gates of the election have different policies",
                node.policies_differ(),
            ),
        ];
        flags
            .into_iter()
            .for_each(|(name, help, is_set)| self.add(name, help, [(Vec::new(), is_set.into())]));
    }

    fn of_cluster(&mut self, active: &ActiveState, overview: &Overview, stranded: &Quantities) {
        let switch = active.gate.inspect(|engine| engine.mode_switch()).map_or(SWITCH_OFF, Mode::as_str);
        let modes = [SWITCH_OFF, "enforce", "observe"]
            .map(|mode| (vec![label("mode", mode)], (mode == switch).into()));
        self.add("mode", "The position of the emergency switch", modes);
        let budget = active.gate.inspect(|engine| engine.budget());
        let figures = [
            (
                "steering_credit",
                "What the gate may still make the master spend, counted in offers",
                budget.credit,
            ),
            (
                "steering_run_price",
                "What an allocation run costs the master, counted in offers",
                budget.run_price,
            ),
            ("revive_latency_seconds", "From the gate's REVIVE to its offers", budget.latency.as_secs_f64()),
        ];
        figures.into_iter().for_each(|(name, help, value)| self.add(name, help, [(Vec::new(), value)]));
        let awaited = active.gate.failover().awaited().len() as f64;
        self.add(
            "frameworks_awaited",
            "Frameworks that were cut off and are not back",
            [(Vec::new(), awaited)],
        );
        let cluster = active.cluster(overview, stranded);
        let stranded = cluster
            .stranded
            .iter()
            .take(MOST_RESOURCES)
            .map(|(name, amount)| (vec![label("resource", name)], *amount));
        self.add(
            "cluster_stranded",
            "What no task uses, in pieces that nobody who wants more could use",
            stranded,
        );
        let states = [("running", cluster.running), ("offered", cluster.offered), ("free", cluster.free)];
        let amounts = states.into_iter().flat_map(|(state, amounts)| {
            amounts
                .into_iter()
                .take(MOST_RESOURCES)
                .map(move |(name, amount)| (vec![label("resource", &name), label("state", state)], amount))
        });
        self.add("cluster_resources", "Resources by state, with mem and disk in MiB", amounts);
        let reasons = overview
            .reasons()
            .into_iter()
            .map(|(reason, count)| (vec![label("reason", &reason)], count as f64));
        self.add("frameworks", "Frameworks by the reason that explain gives", reasons);
        let ages = overview
            .newcomers
            .iter()
            .chain(overview.returning.values())
            .map(|attempt| attempt.timeline.started.elapsed());
        let oldest = ages.max().unwrap_or_default().as_secs_f64();
        self.add(
            "oldest_pending_subscription_seconds",
            "The age of the oldest unfinished registration",
            [(Vec::new(), oldest)],
        );
    }

    fn of_capacity(&mut self, Capacity { empty_agents, unplaced }: Capacity) {
        self.add(
            "agents_empty",
            "Agents in service that nothing would be lost with",
            [(Vec::new(), empty_agents.len() as f64)],
        );
        let agents = empty_agents.iter().take(MOST_AGENTS);
        let times = agents
            .map(|agent| (vec![label("agent", &agent.id), label("hostname", &agent.hostname)], agent.since));
        self.add("agent_empty_since_timestamp_seconds", "Since when the agent has been empty", times);
        let keyed = || unplaced.iter().take(MOST_FRAMEWORKS).map(|one| (label("framework", &one.id), one));
        let waits = keyed().map(|(key, one)| (vec![key], one.waiting_seconds));
        self.add("framework_unplaced_seconds", "How long it has waited for a task that fits nowhere", waits);
        let sizes = keyed().flat_map(|(key, one)| {
            let amounts = one.task.iter().take(MOST_RESOURCES);
            amounts.map(move |(name, amount)| (vec![key.clone(), label("resource", name)], *amount))
        });
        self.add("framework_unplaced_task", "The size of that task", sizes);
    }

    fn of_frameworks(&mut self, overview: &Overview) {
        let keyed =
            || overview.statuses.iter().take(MOST_FRAMEWORKS).map(|s| (label("framework", &s.id.text()), s));
        let infos = keyed()
            .map(|(key, s)| (vec![key, label("name", &s.info.name), label("group", &s.group.text())], 1.0));
        self.add("framework_info", "A framework's name and group", infos);
        self.amounts(
            "framework_used",
            "What counts against its limits",
            overview,
            keyed().map(|(key, s)| (key, &s.used)),
        );
        self.amounts(
            "framework_offered",
            "What it holds in offers",
            overview,
            keyed().map(|(key, s)| (key, &s.offered)),
        );
        self.amounts("framework_limit", "Its limits", overview, keyed().map(|(key, s)| (key, &s.limits)));
        let due = keyed().map(|(key, s)| (key, &s.due));
        self.amounts("framework_due", "The room that it is due by preemption", overview, due);
        let mut each = |name, help, value: &dyn Fn(&FrameworkStatus) -> f64| {
            self.add(name, help, keyed().map(|(key, s)| (vec![key], value(s))))
        };
        each("framework_share", "Its dominant share of the cluster", &|s| overview.share(&s.used));
        each("framework_priority", "Its priority within its group", &|s| s.priority.into());
        each(
            "framework_idle_seconds",
            "How long its tasks have used next to no cpu, once that is long",
            &|s| s.idle.unwrap_or_default().as_secs_f64(),
        );
        each("framework_strikes", "Its strikes for hoarding", &|s| s.strikes.into());
        each("framework_preempted", "How many of its tasks were preempted", &|s| s.preempted as f64);
        each("framework_oldest_offer_seconds", "The age of its oldest offer", &|s| {
            s.oldest_offer.unwrap_or_default().as_secs_f64()
        });
        each("framework_waiting_seconds", "How long it has wanted more and seen no offer", &|s| {
            s.waiting.unwrap_or_default().as_secs_f64()
        });
        let fair = keyed().zip(&overview.fair_shares).map(|((key, _), share)| (vec![key], *share));
        self.add("framework_fair_share", "The share that weights and guarantees give it", fair);
    }

    fn of_groups(&mut self, overview: &Overview) {
        let keyed =
            || overview.groups.iter().take(MOST_GROUPS).map(|group| (label("group", &group.row.name), group));
        self.amounts(
            "group_used",
            "What its frameworks use",
            overview,
            keyed().map(|(key, g)| (key, &g.used)),
        );
        self.amounts(
            "group_limit",
            "Its limits",
            overview,
            keyed().map(|(key, g)| (key, &g.settings.limits)),
        );
        self.amounts(
            "group_guarantee",
            "Its guarantees",
            overview,
            keyed().map(|(key, g)| (key, &g.settings.guarantees)),
        );
        self.add(
            "group_share",
            "Its dominant share of the cluster",
            keyed().map(|(key, g)| (vec![key], g.row.share)),
        );
        self.add(
            "group_fair_share",
            "The share that weights and guarantees give it",
            keyed().map(|(key, g)| (vec![key], g.row.fair_share)),
        );
        let weights = keyed().map(|(key, g)| (vec![key], g.row.effective_weight));
        self.add("group_effective_weight", "Its weight, lowered for past use", weights);
        let budgets = || keyed().filter_map(|(key, g)| Some((vec![key], g.row.budget.as_ref()?)));
        let parts = budgets().map(|(labels, budget)| (labels, budget.part));
        self.add("group_budget_spent_ratio", "The largest part that it has spent of its budget", parts);
        let renewals = budgets().map(|(labels, budget)| (labels, budget.renews));
        self.add("group_budget_renewal_timestamp_seconds", "When its budget is renewed", renewals);
    }

    fn of_measured(&mut self, active: &ActiveState, overview: &Overview) {
        let totals = active.gate.observers().agent_usage.totals();
        let measured =
            overview.statuses.iter().take(MOST_FRAMEWORKS).filter_map(|s| Some((s, totals.get(&s.id)?)));
        let samples = measured.flat_map(|(status, measured)| {
            let amounts = measured.cpus.map(|cpus| ("cpus", cpus)).into_iter().chain([("mem", measured.mem)]);
            amounts.map(|(name, amount)| {
                (vec![label("framework", &status.id.text()), label("resource", name)], amount)
            })
        });
        self.add("framework_measured", "What its tasks really use on the agents", samples);
    }

    /// Only resources that the cluster has, since a framework can make up names.
    fn amounts<'a>(
        &mut self,
        name: &'static str,
        help: &'static str,
        overview: &Overview,
        owners: impl Iterator<Item = ((&'static str, String), &'a Quantities)>,
    ) {
        let samples = owners.flat_map(|(key, amounts)| {
            let real = amounts
                .iter()
                .filter(|(name, _)| **name == Name::Tasks || overview.total.bound(name).is_some());
            real.take(MOST_RESOURCES).map(move |(name, amount)| {
                (vec![key.clone(), label("resource", name.as_str())], amount.to_f64())
            })
        });
        self.add(name, help, samples);
    }

    fn add(
        &mut self,
        name: &'static str,
        help: &'static str,
        samples: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        self.0.push((name, help, samples.into_iter().collect()));
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (name, help, samples) in &self.0 {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            samples.iter().try_for_each(|(labels, value)| match labels.is_empty() {
                true => family.encode_gauge(value),
                false => family.encode_family(labels)?.encode_gauge(value),
            })?;
        }
        Ok(())
    }
}
