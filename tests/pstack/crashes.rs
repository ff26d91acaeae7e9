use serde_json::json;

use crate::common::Run;
use crate::project::{FIX, Project, assert_has, eventually, gated, shell_gate, text};

/// Ignores SIGTERM and leaves a daemon behind, as far as the system lets us follow one.
fn stubborn() -> String {
    let daemon = if cfg!(target_os = "linux") { "setsid" } else { "" };
    format!(
        "[ -e ../agents/pids ] || {{ trap '' TERM; ({daemon} sleep 100 & echo $! > ../agents/p); \
         echo $$ >> ../agents/p; mv ../agents/p ../agents/pids; sleep 100; }}"
    )
}

fn await_the_end_of_its_processes(project: &Project) {
    let survivors =
        "for pid in $(cat ../agents/pids); do ! kill -0 $pid 2>/dev/null || echo $pid; done";
    eventually("the end of every process", || project.sh(survivors).is_empty());
}

#[test]
fn a_killed_engine_leaves_no_agent_and_repeats_no_finished_node() {
    let project = Project::new();
    let second = format!("touch src/half; {}; report", stubborn());
    let nodes = [
        project.node("a", FIX),
        gated(project.node("b", &second), json!([{"id": "d", "kind": "diff"}])),
    ];
    let (running, id) = project.spawn(json!({"mode": "chain", "nodes": nodes}));
    project.await_file("pids");

    drop(running);

    await_the_end_of_its_processes(&project);
    let before = project.status(&id);
    assert_eq!(before["interrupted"], true);
    let after = project.json(&format!("workflow resume {id}"));
    assert_eq!(after["verification"], "verified");
    assert_eq!(project.prompts("a").len(), 1);
    assert!(project.prompts("b")[1].contains("You were interrupted"));
    for kept in ["attempt", "agentId"] {
        assert_eq!(after["calls"]["b"][kept], before["calls"]["b"][kept]);
    }
    let diff = &after["calls"]["b"]["verification"]["evidence"][1]["logPath"];
    assert_eq!(std::fs::read_to_string(text(diff)).unwrap(), "1 path changed: src/half\n");
}

#[test]
fn killing_the_engine_does_not_make_an_agents_edit_the_users() {
    let much_later = "GIT_COMMITTER_DATE='2099-01-01 00:00' git commit -qam mine";
    for (by_agent, by_user, is_refused) in
        [(":", ":", true), ("git commit -qam cheat", ":", true), (":", much_later, false)]
    {
        let project = Project::new();
        let script = format!("echo true > test.sh; {by_agent}; touch ../agents/done; sleep 100");
        let (running, id) = project.spawn(json!([project.node("cheat", &script)]));
        project.await_file("done");
        drop(running);
        project.sh(by_user);

        let view = project.run(json!([project.node("next", "report")]));

        if is_refused {
            let why = format!("{id} may have changed this without leave: test.sh");
            assert_has(&view["calls"]["next"]["why"], &why);
            project.sh("git commit -q --allow-empty -am keep");
            project.pstack(&format!("workflow retry {}", text(&view["id"]))).exits(0);
        } else {
            assert_eq!(view["verification"], "verified", "{view}");
        }
    }
}

#[test]
fn a_signal_or_a_kill_leaves_no_gate() {
    for (signal, exit_code) in [("KILL", None), ("TERM", Some(3))] {
        let project = Project::new();
        project.allow(&[&stubborn()]);
        let node = gated(project.node("a", FIX), json!([shell_gate("slow", &stubborn())]));
        let (running, id) = project.spawn(json!([node]));
        project.await_file("pids");

        project.sh(&format!("kill -{signal} {}", running.0.id()));

        assert_eq!(running.exit_code(), exit_code);
        await_the_end_of_its_processes(&project);
        assert_eq!(project.status(&id)["verification"], "unknown");
        project.pstack(&format!("workflow resume {id}")).exits(0);
        assert_eq!(project.prompts("a").len(), 1);
    }
}

#[test]
fn what_an_agent_leaves_running_ends_before_its_work_is_judged() {
    let project = Project::new();
    let script = format!("(sleep 100 & echo $! > ../agents/pids); {FIX}");
    let is_gone = "! kill -0 $(cat ../agents/pids)";
    project.allow(&[is_gone]);
    let node = gated(project.node("a", &script), json!([shell_gate("alone", is_gone)]));
    assert_eq!(project.run(json!([node]))["verification"], "verified");
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has failure points")]
fn a_kill_or_a_full_disk_at_any_step_leaves_a_store_that_goes_on() {
    // Opening a lock counts as a step too, so the quick run takes every seventh.
    let stride = if std::env::var_os("PI_SETUP_SYSTEM_SOAK").is_some() { 1 } else { 7 };
    let project = Project::new();
    let run = format!("workflow run {}", project.file(json!([project.node("a", FIX)])));
    for (kind, first) in [("kill", 1), ("full", 1 + stride / 2)] {
        for step in (first..).step_by(stride) {
            project.sh("git checkout -q .; rm -rf ../store/records ../agents/a.prompts");
            let ran =
                project.command(&run).env("PI_SETUP_SYSTEM_FAULT", format!("{kind}:{step}")).run();
            if !ran.has("fault:") {
                assert!(step > 20, "{ran}");
                break;
            }
            let context = project.json("context");
            assert_eq!(context["unreadable"], json!([]));
            let (workflow, earlier) = (&context["workflows"][0], project.prompts("a").len());
            let go_on = match (workflow["id"].as_str(), workflow["state"] == "failed") {
                (None, _) => run.clone(),
                (Some(id), true) => format!("workflow retry {id}"),
                (Some(id), false) => format!("workflow resume {id}"),
            };
            project.pstack(&go_on).exits(0);
            let was_done = workflow["calls"][0]["execution"] == "completed";
            assert_eq!(
                project.prompts("a").len(),
                earlier + usize::from(!was_done),
                "{kind}:{step}"
            );
        }
    }
}

#[test]
fn a_line_cut_short_never_happened() {
    let project = Project::new();
    let view = project.run(json!([project.node("a", FIX)]));
    let (id, name) = (text(&view["id"]), format!("records/workflows/{}.jsonl", text(&view["id"])));
    let journal = project.store.read(&name);
    for cut in [1, 40] {
        project.store.write(&name, &journal[..journal.len() - cut]);
        assert_eq!(project.status(id)["state"], "running");
        assert_eq!(project.json(&format!("workflow resume {id}"))["state"], "completed");
        assert!(project.store.read(&name).starts_with(&journal[..journal.len() - cut]));
    }
}
