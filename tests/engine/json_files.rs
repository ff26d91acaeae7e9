//! The shared JSON files and `setup.json`, as people really write them.

use serde_json::json;

use crate::common::Sandbox;

const SHARED: [&str; 4] = ["settings.json", "mcp.json", "models.json", "keybindings.json"];

/// Installs `setup` over `own`, and checks that `remove` gives `own` back, even after an edit.
#[track_caller]
fn merged(file: &str, own: &str, setup: &str) -> String {
    let sandbox = Sandbox::quick();
    sandbox.setup("s", &[(file, setup)]);
    sandbox.target.write(file, own);
    sandbox.ok("install s");
    let merged = sandbox.target.read(file);
    sandbox.ok("diff --exit-code");
    sandbox.ok("remove");
    assert_eq!(sandbox.target.read(file), own);
    if merged != setup {
        sandbox.ok("install s");
        sandbox.target.write(file, format!("{merged}\n"));
        sandbox.ok("remove");
        assert_eq!(sandbox.target.read(file), format!("{own}\n"));
    }
    merged
}

#[test]
fn entries_are_leaves_and_packages() {
    let own = r#"{"compaction": {"reserveTokens": 9}, "packages": ["npm:mine"]}"#;
    let setup = r#"{"compaction": {"enabled": true}, "packages": ["npm:theirs"]}"#;
    assert_eq!(
        merged("settings.json", own, setup),
        r#"{"compaction": {"reserveTokens": 9, "enabled": true}, "packages": ["npm:mine", "npm:theirs"]}"#
    );
}

#[test]
fn packages_in_both_forms_are_kept_and_matched_by_identity() {
    let own = r#"{"packages": ["npm:a@1", {"source": "git:b", "extensions": ["x.ts"]}]}"#;
    let setup = r#"{"packages": [{"source": "npm:a@2", "skills": []}]}"#;
    assert_eq!(
        merged("settings.json", own, setup),
        r#"{"packages": [{"source": "npm:a@2", "skills": []}, {"source": "git:b", "extensions": ["x.ts"]}]}"#
    );
}

#[test]
fn an_unpacked_package_and_its_origin_displace_each_other() {
    for pair in [
        ["npm:@s/a@1", "./packages/npm/@s/a/node_modules/@s/a"],
        ["https://example.org/o/r", "./packages/git/example.org/o/r"],
    ] {
        let [origin, unpacked] = pair.map(|one| json!({"packages": [one, "npm:b"]}).to_string());
        assert_eq!(merged("settings.json", &origin, &unpacked), unpacked);
        assert_eq!(merged("settings.json", &unpacked, &origin), origin);
    }
}

#[test]
fn a_server_or_a_provider_is_replaced_whole() {
    for (file, group) in [("mcp.json", "mcpServers"), ("models.json", "providers")] {
        let own = json!({group: {"a": {"mine": 1}, "b": {"mine": 2}}}).to_string();
        let text = merged(file, &own, &json!({group: {"a": {"theirs": 1}}}).to_string());
        assert_eq!(text, json!({group: {"a": {"theirs": 1}, "b": {"mine": 2}}}).to_string());
    }
}

#[test]
fn untouched_entries_keep_their_spelling_and_new_ones_take_the_layout() {
    let setup = "{\n  \"a\": 1.5,\n  \"new\": {\n    \"list\": [\n      1.0\n    ]\n  }\n}\n";
    let own = "{\n>\"a\": 1.50,\n\n>\"big\" : 12345678901234567890123,\n>\"\\u00e9\": \"\\/\"\n}\n";
    let both = own.replace("\n}", ",\n>\"new\": {\n>>\"list\": [\n>>>1.0\n>>]\n>}\n}");
    for (bom, step, newline) in [("", "    ", "\n"), ("\u{feff}", "\t", "\r\n")] {
        let styled = |text: &str| bom.to_owned() + &text.replace('>', step).replace('\n', newline);
        assert_eq!(merged("settings.json", &styled(own), setup), styled(&both));
    }
}

#[test]
fn a_blank_file_has_no_entries() {
    for file in SHARED {
        for own in ["", " \r\n", "\u{feff}", "{}"] {
            assert_eq!(merged(file, own, r#"{"a":  1}"#), r#"{"a":  1}"#);
        }
    }
}

#[test]
fn models_may_have_comments_and_trailing_commas() {
    let setup = r#"{"providers": {"b": {}}}"#;
    for (own, both) in [
        (
            "// top\n{\n  \"providers\": {\n    // local\n    \"a\": {\"url\": \"http://x\"}, // mine\n  },\n}\n",
            "// top\n{\n  \"providers\": {\n    // local\n    \"a\": {\"url\": \"http://x\"}, // mine\n    \"b\": {},\n  },\n}\n",
        ),
        (
            "{\n  \"providers\": {\n    \"a\": {} // mine\n  }\n}",
            "{\n  \"providers\": {\n    \"a\": {}, // mine\n    \"b\": {}\n  }\n}",
        ),
        (
            "{\n  \"providers\": {\n    // none yet\n  }\n}",
            "{\n  \"providers\": {\n    // none yet\n    \"b\": {}\n  }\n}",
        ),
    ] {
        assert_eq!(merged("models.json", own, setup), both);
    }
}

#[test]
fn a_setups_comments_go_with_it() {
    let sandbox = Sandbox::quick();
    let text = "// theirs\n{\n  \"providers\": {\n    \"a\": {} // theirs too\n  }\n}\n";
    sandbox.setup("s", &[("models.json", text)]);
    sandbox.ok("install s");
    sandbox
        .target
        .write("models.json", text.replace("too\n", "too\n    // mine\n    ,\"b\": {}\n"));
    assert_eq!(sandbox.json("remove")["held"], false);
    let rest = "{\n  \"providers\": {\n    // mine\n    \"b\": {}\n  }\n}\n";
    assert_eq!(sandbox.target.read("models.json"), rest);
}

#[test]
fn of_two_equal_keys_the_last_counts() {
    assert_eq!(
        merged("settings.json", r#"{"a": 1, "b": 0, "a": 2}"#, r#"{"a": 3}"#),
        r#"{"a": 1, "b": 0, "a": 3}"#
    );
    let sandbox = Sandbox::quick();
    sandbox.setup("s", &[("settings.json", r#"{"a": 1, "a": 2}"#)]);
    sandbox.ok("install s");
    sandbox.target.write("settings.json", r#"{"a": 1, "a": 2, "mine": 0}"#);
    sandbox.ok("remove");
    assert_eq!(sandbox.target.read("settings.json"), r#"{"mine": 0}"#);
}

#[test]
fn what_pi_cannot_read_stops_a_change_with_the_place_and_the_cause() {
    let deep = "[".repeat(100_000);
    for (text, message) in [
        (&b"{\n  \"a\": 1\n  \"b\": 2\n}"[..], "line 2, column 9"),
        (b"{\n  \"a\": 1,\n}", "line 2, column 9"),
        (b"{\n  // why\n}", "line 2, column 3: Comments"),
        (b"{'a': 1}", "line 1, column 2"),
        (b"{\"a\": 01}", "line 1, column"),
        (b"{\"a\": \"C:\\Users\"}", "line 1, column"),
        (b"{\"a\": 1} {}", "line 1, column"),
        (b"{\"a\": ", "line 1, column"),
        ("{\u{201c}a\u{201d}: 1}".as_bytes(), "curly quote"),
        (b"{\"a\": \"caf\xe9\"}", "UTF-8"),
        (b"\xff\xfe{\0}\0", "UTF-16"),
        (b"[]", "Expected an object"),
        (deep.as_bytes(), "100 levels"),
        (&vec![b' '; (4 << 20) + 1], "4 MiB"),
    ] {
        let sandbox = Sandbox::quick();
        sandbox.ok("install baseline");
        sandbox.target.write("settings.json", text);
        let broken = sandbox.target.surface();
        sandbox.refused("select minimal").says("settings.json").says(message);
        sandbox.ok("status").says(message);
        assert_eq!(sandbox.json("reinstall --exact")["held"], true);
        assert_eq!(sandbox.target.json("settings.json")["enableAnalytics"], false);
        sandbox.ok("restore");
        assert!(sandbox.target.surface() == broken);
        sandbox.ok("restore --backup 1");
        assert_eq!(sandbox.target.surface(), [].into());
    }
}

#[test]
fn a_broken_file_in_a_setup_is_refused() {
    let sandbox = Sandbox::quick();
    for file in SHARED {
        sandbox.setup("s", &[(file, "{\n  oops\n}")]);
        sandbox.refused("install s").says(file).says("line 2, column 3");
    }
    sandbox.setup("s", &[("settings.json", r#"{"packages": "npm:a"}"#)]);
    sandbox.refused("install s").says("packages");
    assert!(!sandbox.target.0.exists());
}

#[test]
fn a_manifest_may_have_a_bom_and_crlf() {
    let sandbox = Sandbox::quick();
    let text = "\u{feff}{\r\n\t\"id\": \"s\",\r\n\t\"schema_version\": 1,\r\n\t\"description\": \"caf\u{e9}\"\r\n}\r\n\r\n";
    sandbox.setup("s", &[("AGENTS.md", "s")]).write("setup.json", text);
    assert_eq!(sandbox.json("install s")["setup_id"], "s");
}

/// A pass over the file for each entry would take minutes.
#[test]
fn twenty_thousand_entries_are_edited_in_one_pass() {
    let sandbox = Sandbox::quick();
    let settings = |prefix: &str, version: u8| {
        let keys = (0..10_000).map(|n| (format!("{prefix}{n}"), json!(n)));
        let packages = (0..10_000).map(|n| format!("npm:p{n}@{version}")).collect();
        format!("{:#}", serde_json::Value::from_iter(keys.chain([("packages".into(), packages)])))
    };
    sandbox.setup("s", &[("settings.json", &settings("theirs", 2))]);
    sandbox.target.write("settings.json", settings("mine", 1));
    assert!(sandbox.ok("install s").says("10000 entries").stdout.lines().count() < 10);
    sandbox.target.write("settings.json", sandbox.target.read("settings.json") + "\n");
    sandbox.ok("remove");
    assert!(sandbox.target.read("settings.json") == settings("mine", 1) + "\n");
}
