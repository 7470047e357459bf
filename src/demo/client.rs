//! Runs a job as a v1 HTTP framework.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use hyper::http::uri::PathAndQuery;
use hyper::{HeaderMap, Method};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::encode;
use crate::config::{MasterAddress, MesosConfig};
use crate::front::v1::STREAM_ID;
use crate::net::master::{Client, Outgoing};
use crate::net::tls;
use crate::sim::Job;
use crate::wire::event::{self, Event};
use crate::wire::{Encoding, recordio};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
const CALL_DEADLINE: Duration = Duration::from_secs(10);

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Hangs up when it is dropped.
pub(crate) struct Runner {
    link: Arc<Link>,
    _task: AbortOnDropHandle<()>,
}

struct Link {
    job: Mutex<Job>,
    client: Client,
    master: MasterAddress,
    calls: Encoding,
    events: Encoding,
    revive: Notify,
}

impl Runner {
    /// Subscribes, and does so again whenever the stream breaks.
    pub(crate) fn start(
        job: Job,
        master: SocketAddr,
        calls: Encoding,
        events: Encoding,
    ) -> std::result::Result<Self, tls::Error> {
        let link = Arc::new(Link {
            job: job.into(),
            client: Client::new(tls::client(&MesosConfig::default(), &mut crate::util::small_file::read)?),
            master: MasterAddress { tls: false, authority: master.to_string() },
            calls,
            events,
            revive: Notify::new(),
        });
        let running = link.clone();
        let task = tokio::spawn(async move {
            while running.subscribe().await.is_err() {
                sleep(RETRY_PAUSE).await;
            }
        });
        Ok(Self { link, _task: AbortOnDropHandle::new(task) })
    }

    pub(crate) fn job<T>(&self, change: impl FnOnce(&mut Job) -> T) -> T {
        change(&mut self.link.job.lock())
    }

    pub(crate) fn revive(&self) {
        self.link.revive.notify_one();
    }
}

impl Link {
    async fn subscribe(&self) -> Result<()> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(self.calls.media_type()));
        headers.insert(ACCEPT, HeaderValue::from_static(self.events.media_type()));
        let body = encode::subscribe(self.calls, &self.job.lock().info).into();
        let mut call = Outgoing {
            method: Method::POST,
            target: PathAndQuery::from_static("/api/v1/scheduler"),
            headers,
            body,
        };
        let (head, mut stream) = self.client.send(&self.master, call.clone()).await?.into_parts();
        call.headers.insert(STREAM_ID, head.headers.get(STREAM_ID).ok_or("not subscribed")?.clone());

        let mut decoder = recordio::Decoder::default();
        loop {
            let bodies = match decoder.next_record()? {
                Some(record) => self.react(event::read(self.events, &record)?),
                None => tokio::select! {
                    frame = stream.frame() => {
                        let Some(frame) = frame.transpose()? else { return Ok(()) };
                        if let Some(data) = frame.data_ref() { decoder.push(data); }
                        continue;
                    }
                    () = self.revive.notified() => {
                        self.job.lock().info.id.iter().map(|id| encode::revive(self.calls, id)).collect()
                    }
                },
            };
            for body in bodies {
                self.client
                    .fetch(
                        &self.master,
                        Outgoing { body: body.into(), ..call.clone() },
                        1 << 20,
                        CALL_DEADLINE,
                    )
                    .await?;
            }
        }
    }

    /// The calls that an event leads to.
    fn react(&self, event: Event) -> Vec<Vec<u8>> {
        let mut job = self.job.lock();
        match event {
            Event::Subscribed(id, _) => job.info.id = Some(id),
            Event::Update(update) => job.updated(update.progress),
            Event::Offers(offers) => {
                let id = job.info.id.clone().unwrap_or_default();
                let answers = offers.iter().filter_map(|offer| job.answer(offer, offer.resources.total()));
                return answers.map(|answer| encode::answer(self.calls, &id, &answer)).collect();
            }
            _ => {}
        }
        Vec::new()
    }
}
