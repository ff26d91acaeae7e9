//! The ai-stp provider protocol, version 3: parse, call, print.

mod recover;
mod status;

pub use recover::recover;
pub use status::status;

use crate::sys::Digest;

const PROTOCOL_VERSION: u32 = 3;
const PROVIDER_ID: &str = env!("CARGO_PKG_NAME");
const HARNESS_ID: &str = "pi";

/// Identifies a release of this program, whatever platform it was built for.
fn build_digest(version: &str) -> Digest {
    Digest::of(format!("{PROVIDER_ID} {version}"))
}
