//! The main job.

use crate::common::Sandbox;

#[test]
fn baseline_goes_into_a_missing_directory_and_comes_out_again() {
    let sandbox = Sandbox::new();
    sandbox.ok("install baseline").says("+ AGENTS.md");
    assert_eq!(sandbox.target.json("settings.json")["defaultProjectTrust"], "ask");
    sandbox.ok("select full-auto");
    assert_eq!(sandbox.target.json("settings.json")["defaultProjectTrust"], "always");
    sandbox.ok("remove");
    assert_eq!(sandbox.target.surface(), [].into());
}
