//! The offers that frameworks hold, searched and paged.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use axum::extract::State;
use axum::response::Response;

use super::active_state::ActiveState;
use super::amounts::amounts;
use super::{Admin, Parameters, Refusal, Result, json, search};
use crate::api::{HeldOffer, OffersQuery};
use crate::engine::FrameworkStatus;
use crate::model::Host;

pub(super) const USUAL_PAGE: usize = 200;
const LARGEST_PAGE: usize = 10_000;

pub(super) async fn list(State(admin): State<Admin>, query: Parameters<OffersQuery>) -> Result<Response> {
    let query = query.map_err(Refusal::bad_request)?.0;
    let words = search::words(query.search.as_deref())?;
    admin.work(move |admin| json(&admin.active()?.oldest_offers(query, &words))).await
}

impl ActiveState {
    fn oldest_offers(&self, query: OffersQuery, words: &BTreeSet<String>) -> Vec<HeldOffer> {
        let OffersQuery { framework, offset, limit, .. } = query;
        let offset = offset.unwrap_or_default();
        let most = offset.saturating_add(limit.unwrap_or(USUAL_PAGE).min(LARGEST_PAGE));
        let mut holders = self.overview().statuses;
        holders.retain(|status| {
            status.offers > 0 && framework.as_ref().is_none_or(|id| *id == status.id.text())
        });
        holders.sort_by_key(|status| Reverse(status.oldest_offer));
        if words.is_empty() {
            holders.truncate(most);
        }
        let mut offers =
            Vec::from_iter(holders.iter().flat_map(|holder| self.held_offers(holder, words, most)));
        offers.sort_by(|one, other| other.seconds.total_cmp(&one.seconds));
        offers.into_iter().take(most).skip(offset).collect()
    }

    /// The oldest of those that have all the `words`.
    pub(super) fn held_offers(
        &self,
        holder: &FrameworkStatus,
        words: &BTreeSet<String>,
        most: usize,
    ) -> Vec<HeldOffer> {
        let names = format!("{} {}", holder.id.text(), holder.info.name).to_lowercase();
        let of_host = Vec::from_iter(words.iter().map(String::as_str).filter(|word| !names.contains(word)));
        let is_wanted = |host: &Host| {
            let hostname = host.name().to_lowercase();
            of_host.iter().all(|word| hostname.contains(word))
        };
        let held = self.gate.inspect(|engine| engine.held_offers(&holder.id, most, is_wanted));
        let offers = held.into_iter().map(|offer| HeldOffer {
            id: offer.id.text(),
            framework: holder.id.text(),
            name: holder.info.name.clone(),
            hostname: offer.hostname,
            resources: amounts(&offer.amounts),
            seconds: offer.age.as_secs_f64(),
        });
        offers.collect()
    }
}
