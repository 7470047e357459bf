//! Small helpers that know nothing of Mesos.

pub(crate) mod backoff;
pub(crate) mod commit;
pub(crate) mod fault;
pub(crate) mod logging;
pub(crate) mod offload;
#[cfg(test)]
pub(crate) mod seeded;
pub(crate) mod small_file;
pub(crate) mod text;
pub(crate) mod throttle;
