//! The offers that frameworks hold, searched and paged.

use std::cmp::Reverse;

use axum::extract::State;
use axum::response::Response;

use super::active_state::ActiveState;
use super::amounts::amounts;
use super::{Admin, Parameters, Refusal, Result, json};
use crate::api::{HeldOffer, OffersQuery};
use crate::engine::FrameworkStatus;
use crate::model::Host;

pub(super) const USUAL_PAGE: usize = 200;
const LARGEST_PAGE: usize = 10_000;

pub(super) async fn list(State(admin): State<Admin>, query: Parameters<OffersQuery>) -> Result<Response> {
    let query = query.map_err(Refusal::bad_request)?.0;
    admin.work(move |admin| json(&admin.active()?.oldest_offers(query))).await
}

impl ActiveState {
    fn oldest_offers(&self, OffersQuery { framework, search, offset, limit }: OffersQuery) -> Vec<HeldOffer> {
        let offset = offset.unwrap_or_default();
        let most = offset.saturating_add(limit.unwrap_or(USUAL_PAGE).min(LARGEST_PAGE));
        let search = search.unwrap_or_default();
        let mut holders = self.overview().statuses;
        holders.retain(|status| {
            status.offers > 0 && framework.as_ref().is_none_or(|id| *id == status.id.text())
        });
        holders.sort_by_key(|status| Reverse(status.oldest_offer));
        if search.trim().is_empty() {
            holders.truncate(most);
        }
        let mut offers =
            Vec::from_iter(holders.iter().flat_map(|holder| self.held_offers(holder, &search, most)));
        offers.sort_by(|one, other| other.seconds.total_cmp(&one.seconds));
        offers.into_iter().take(most).skip(offset).collect()
    }

    /// The oldest of those that `search` finds.
    pub(super) fn held_offers(&self, holder: &FrameworkStatus, search: &str, most: usize) -> Vec<HeldOffer> {
        let search = search.to_lowercase();
        let names = format!("{} {}", holder.id.text(), holder.info.name).to_lowercase();
        let of_host = Vec::from_iter(search.split_whitespace().filter(|word| !names.contains(word)));
        let is_wanted = |host: &Host| of_host.iter().all(|word| host.name().to_lowercase().contains(word));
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
