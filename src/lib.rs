//! Puts the Pi coding agent, its packages and its configuration on any machine: exactly, offline
//! and undoably. Imports point down this list, never up.

pub mod app;

pub mod cli;
pub mod provider;

pub mod bak;
pub mod computer_use;
pub mod pstack;

pub mod software;

pub mod target;

pub mod setup;
pub mod store;

pub mod pi;

pub mod sys;

#[cfg(test)]
mod fuzz;
