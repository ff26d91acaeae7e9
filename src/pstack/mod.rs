//! Agent workflows whose results are verified, not claimed.

pub mod benchmark;
pub mod runner;
pub mod tools;

pub mod delivery;

pub mod context;
mod control;
mod credentials;
mod engine;
pub mod views;

mod agent;
mod attempt;
mod driver;
mod prompt;
mod templates;

pub mod acceptance;
mod gates;
mod test_report;
mod verify;

pub mod contest;
pub mod index;
mod journal;
mod record;
pub mod repository;
mod store;
pub mod workflow;

pub mod brief;
pub mod budget;
pub mod graph;
pub mod ledger;
pub mod node;
mod operator;
pub mod plan;
pub mod report;

pub mod fault;
pub mod fields;
pub mod fingerprint;
mod git;
mod glob;
mod ids;
mod repo_id;
mod sight;

pub use engine::{Engine, Host};
pub use record::Record;
pub use store::Store;
pub use views::WorkflowView;
