//! Turns a termination signal into an ordinary error, so that a change can roll itself back.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::{Error, Reason, Result};

static RECEIVED: OnceLock<Arc<AtomicBool>> = OnceLock::new();

/// From now on a termination signal only makes [`check`] fail.
pub fn defer() {
    RECEIVED.get_or_init(|| {
        let received = Arc::new(AtomicBool::new(false));
        for &signal in super::platform::DEFERRED_SIGNALS {
            // Without a handler the signal kills us, which the journal covers.
            drop(signal_hook::flag::register(signal, Arc::clone(&received)));
        }
        received
    });
}

pub fn check() -> Result<()> {
    match RECEIVED.get() {
        Some(received) if received.load(Ordering::Relaxed) => {
            Err(Error::new(Reason::Interrupted, "interrupted by a signal"))
        }
        _ => Ok(()),
    }
}
