//! Says which layer a claim came from.

use serde::Serialize;

use super::output::{Output, PLAIN};
use crate::sys::{RelPath, Result};
use crate::target::{Change, Plan, Survey, Target};

const MAX_CLAIMS: usize = 10;

#[derive(Serialize)]
pub struct Origin<'a> {
    pub layer: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<&'a str>,
}

pub fn claim_name(path: &RelPath, entry: Option<&str>) -> String {
    entry.map_or_else(|| path.to_string(), |entry| format!("{path}: {entry}"))
}

/// The layer that claims something after `plan`, or else the one that did before.
pub fn layer_in<'a>(plan: &'a Plan, path: &RelPath, entry: Option<&str>) -> Option<&'a str> {
    let setups = [&plan.installed, &plan.before.installed].into_iter().flatten();
    let mut claiming = setups.filter(|installed| installed.tree.at(path).is_some());
    let layer = claiming.next()?.setup.layer_of(path, entry);
    layer.or_else(|| claiming.next()?.setup.layer_of(path, entry))
}

pub fn origins<'a>(plan: &'a Plan, change: &'a Change) -> Vec<Origin<'a>> {
    let entries = change.entries.iter().map(|change| Some(change.entry.as_str()));
    let origin = |entry| Some(Origin { layer: layer_in(plan, &change.path, entry)?, entry });
    entries.chain(change.entries.is_empty().then_some(None)).filter_map(origin).collect()
}

/// Lists each layer of the installed setup with the claims that it won.
pub fn print_layers(target: &Target, survey: &Survey, output: &mut Output) -> Result<()> {
    let layered = survey.installed.as_ref().filter(|installed| !installed.setup.layers.is_empty());
    let Some(setup) = layered.map(|installed| &installed.setup) else { return Ok(()) };
    let mut claims = target.claims(survey)?;
    for layer in &setup.layers {
        let is_won = |(path, entry): &mut (RelPath, Option<String>)| {
            setup.layer_of(path, entry.as_deref()) == Some(&layer.id)
        };
        let won: Vec<_> = claims.extract_if(.., is_won).collect();
        output.line(PLAIN, format!("Layer:  {}", layer.id));
        for (path, entry) in won.iter().take(MAX_CLAIMS) {
            output.line(PLAIN, format!("  {}", claim_name(path, entry.as_deref())));
        }
        if won.len() > MAX_CLAIMS {
            output.line(PLAIN, format!("  and {} more", won.len() - MAX_CLAIMS));
        }
    }
    Ok(())
}
