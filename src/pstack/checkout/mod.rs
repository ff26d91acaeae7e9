//! What git says of a checkout: whose it is, and the exact state that it is in.

pub mod fingerprint;
pub mod git;
pub mod repo_id;
pub mod sight;
