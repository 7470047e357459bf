//! Tells where the master would deliver a request.

use hyper::{Method, Request};
use percent_encoding::percent_decode;

use super::libprocess::sender_in;
use crate::net::master::SCHEDULER_PATH;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Route {
    Scheduler,
    Redirect,
    /// A libprocess message, whatever its path.
    Driver,
    /// From another gate of the election: for its drivers, or about the records of use.
    Peer,
    Records,
    /// The v1 operator API.
    Operator,
    /// An answer that names the leader.
    State,
    /// An endpoint that only reads, whatever the method.
    View,
    /// One of libprocess's own switches, which a GET throws.
    Switch,
    Other,
}

impl Route {
    pub(super) fn of<B>(request: &Request<B>) -> Self {
        if request.method() == Method::POST && sender_in(request.headers()).is_some() {
            return Self::Driver;
        }
        Self::of_path(request.uri().path())
    }

    /// The master decodes a path and then its first segment again, ignores empty segments, and
    /// falls back to the longest prefix that it serves.
    fn of_path(path: &str) -> Self {
        if path == SCHEDULER_PATH {
            return Self::Scheduler;
        }
        let once: Vec<u8> = percent_decode(path.as_bytes()).collect();
        let twice: Vec<u8> = percent_decode(&once).collect();
        let segments: Vec<&[u8]> =
            twice.split(|byte| *byte == b'/').filter(|s| !s.is_empty()).take(4).collect();
        match segments.strip_prefix(&[b"master".as_slice()]).unwrap_or(&segments) {
            [b"api", b"v1", b"scheduler", ..] => Self::Scheduler,
            [b"api", b"v1", ..] => Self::Operator,
            [b"redirect"] => Self::Redirect,
            [b"state" | b"state.json" | b"state-summary", ..] => Self::State,
            [
                b"frameworks" | b"slaves" | b"tasks" | b"roles" | b"flags" | b"health" | b"version"
                | b"metrics" | b"files",
                ..,
            ] => Self::View,
            [b"logging" | b"profiler" | b"memory-profiler", ..] => Self::Switch,
            [b"offergate", b"usage", ..] => Self::Records,
            [b"offergate", ..] => Self::Peer,
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_the_scheduler_path_is_found() {
        for path in [
            "/api/v1/scheduler",
            "/master/api/v1/scheduler/",
            "//api///v1/scheduler/more/yet",
            "/%6daster/api/v1/%73cheduler",
            "/%256daster/api%2Fv1/scheduler",
        ] {
            assert_eq!(Route::of_path(path), Route::Scheduler, "{path}");
        }
        for (path, route) in [
            ("/api/v1/schedulers", Route::Operator),
            ("/master//%73tate/x", Route::State),
            ("/%256cogging/toggle", Route::Switch),
            ("/master/master/api/v1/scheduler", Route::Other),
            ("/", Route::Other),
        ] {
            assert_eq!(Route::of_path(path), route, "{path}");
        }
    }

    #[test]
    fn a_driver_is_known_by_its_headers() {
        let post = |name, value| Request::post("/master/anything").header(name, value).body(()).unwrap();
        assert_eq!(Route::of(&post("Libprocess-From", "s@1.2.3.4:5")), Route::Driver);
        assert_eq!(Route::of(&post("User-Agent", "x libprocess/s@1.2.3.4:5")), Route::Driver);
        assert_eq!(Route::of(&post("User-Agent", "curl")), Route::Other);
    }
}
