//! `provision`: Pi in a prefix and a setup in a target, both or neither.

use std::cell::RefCell;
use std::path::Path;

use super::modules::Machine;
use super::{Build, Locked, Prefix, Request, Switch};
use crate::sys::{Error, Result};
use crate::target::{self, Intent, Outcome, Plan, SlotChoice, Target};

pub struct Provision<'a> {
    pub setup: &'a Locked,
    pub node: Option<&'a Path>,
    pub exact: bool,
    pub dry_run: bool,
}

pub struct Provisioned {
    pub pi: Switch,
    pub target: Outcome,
    /// Whether `pstack-runner` was written into the prefix.
    pub runner: bool,
}

impl Provision<'_> {
    pub fn run(&self, target: &mut Target, prefix: &mut Prefix) -> Result<Provisioned> {
        let Self { setup, node, exact, dry_run } = *self;
        let build = Build::of(&setup.whole()?.pi, Machine::host())?;
        let runner = setup.has_layer("pstack") && prefix.lacks_runner()?;
        let (prefix, staged) = (RefCell::new(prefix), RefCell::new(None));
        // By now the packages are verified and the target's plan is made, but nothing has changed.
        let stage_pi = |_: &Target, _: &Plan| {
            if staged.borrow().is_none() {
                let request = Request { node, dry_run, supply: &setup.supply };
                staged.replace(Some(prefix.borrow_mut().stage(&build, request)?));
            }
            Ok(())
        };
        let request =
            target::Request { review: Some(&stage_pi), ..Intent::Install { setup, exact }.into() };
        let outcome = if dry_run {
            Outcome::unapplied(target.rehearse(&request)?)
        } else {
            target.change(&request)?
        };
        let staged = staged.into_inner().expect("every plan is reviewed");
        let prefix = prefix.into_inner();
        let placed = if runner && !dry_run { prefix.place_runner() } else { Ok(()) };
        match (placed.and_then(|()| prefix.commit(staged)), &outcome.slot) {
            (Ok(pi), _) => Ok(Provisioned { pi, target: outcome, runner }),
            (Err(error), None) => Err(error),
            (Err(error), Some(slot)) => {
                match target.change(&Intent::Restore(SlotChoice::Exactly(slot.id)).into()) {
                    Ok(_) => Err(error),
                    Err(second) => Err(Error {
                        message: format!("{error}, and the target keeps the new setup: {second}"),
                        ..second
                    }),
                }
            }
        }
    }
}
