use serde_json::json;

use crate::project::{FIX, Project, eventually, gated, shell_gate, text};

const HELD: &str = "touch \"$agents/begun\"; await go; echo 42 > src/answer; report";

#[test]
fn a_pause_lets_the_running_node_finish_and_starts_no_other() {
    let project = Project::new();
    let nodes = [project.node("a", HELD), project.node("b", "report")];
    let (running, id) = project.spawn(json!({"mode": "chain", "nodes": nodes}));
    project.await_file("begun");

    project.pstack(&format!("workflow retry {id} a")).exits(3).says("while");
    assert_eq!(project.json(&format!("workflow pause {id} --dry-run"))["state"], "running");
    assert_eq!(project.json(&format!("workflow pause {id}"))["state"], "paused");
    project.agents.write("go", "");

    assert_eq!(running.exit_code(), Some(1));
    assert_eq!(project.status(&id)["currentAcceptance"], json!({"a": "verified", "b": "unknown"}));
    project.sh("git commit -qam 'stale while paused'");
    project.pstack(&format!("workflow resume {id}")).exits(0);
    assert_eq!([project.prompts("a").len(), project.prompts("b").len()], [1, 1]);
}

#[test]
fn a_cancelled_workflow_stops_its_agent_and_can_be_retried() {
    let project = Project::new();
    let nodes = [project.node("a", HELD), project.node("b", "report")];
    let start =
        format!("workflow start {}", project.file(json!({"mode": "chain", "nodes": nodes})));
    let id = text(&project.json(&start)["id"]).to_owned();
    project.await_file("begun");

    let view = project.json(&format!("workflow cancel {id}"));

    assert_eq!(
        [&view["state"], &view["calls"]["a"]["state"], &view["calls"]["b"]["state"]],
        ["cancelled"; 3]
    );
    project.pstack(&format!("workflow resume {id}")).exits(3).says("INVALID_STATE");
    project.agents.write("go", "");
    project.pstack(&format!("workflow retry {id} a")).exits(0);
}

#[test]
fn a_cancellation_stops_a_gate() {
    let project = Project::new();
    let script = "touch ../agents/begun; sleep 100";
    project.allow(&[script]);
    let (running, id) =
        project.spawn(json!([gated(project.node("a", FIX), json!([shell_gate("slow", script)]))]));
    project.await_file("begun");

    let view = project.json(&format!("workflow cancel {id}"));

    assert_eq!([&view["state"], &view["verification"]], ["cancelled", "unknown"]);
    assert_eq!(running.exit_code(), Some(1));
}

#[test]
fn two_workflows_take_turns_in_one_checkout() {
    let project = Project::new();
    let (first, _) = project.spawn(json!([project.node("a", HELD)]));
    project.await_file("begun");
    let (second, id) = project.spawn(json!([project.node("b", "report")]));
    eventually("the wait", || project.status(&id)["calls"]["b"]["state"] == "waiting");

    project.agents.write("go", "");

    assert_eq!([first.exit_code(), second.exit_code()], [Some(0); 2]);
}

#[test]
fn many_processes_share_one_store() {
    let project = Project::new();
    let node = crate::project::with(project.node("a", FIX), json!({"isolation": "worktree"}));
    let run = format!("workflow run {}", project.file(json!([node])));
    std::thread::scope(|scope| {
        (0..6).for_each(|_| _ = scope.spawn(|| project.pstack(&run).exits(0)))
    });

    assert_eq!(project.json("workflow list")["workflows"].as_array().unwrap().len(), 6);
    assert_eq!(project.json("context")["omittedWorkflows"], 1);
}
