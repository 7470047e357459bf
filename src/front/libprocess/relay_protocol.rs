//! How a standby asks the active gate on behalf of its drivers.

use hyper::StatusCode;
use hyper::header::HeaderName;

/// Takes a v1 SUBSCRIBE. The calls that follow go to the scheduler API.
pub(super) const SUBSCRIBE_PATH: &str = "/offergate/drivers/subscribe";
/// Takes a framework's id, and answers 200 if this gate now serves that driver itself.
pub(super) const MOVED_PATH: &str = "/offergate/drivers/moved";
pub(super) const DRIVER: HeaderName = HeaderName::from_static("offergate-driver");
/// Marks a SUBSCRIBE that the standby makes by itself, after a break.
pub(super) const UNASKED: HeaderName = HeaderName::from_static("offergate-unasked");
pub(super) const MOVED: StatusCode = StatusCode::GONE;
pub(super) const CONNECTED: StatusCode = StatusCode::CONFLICT;
