//! JSON files as people and Windows save them.

use crate::common::{Run, Sandbox};

const FILES: [(&str, &str); 5] = [
    ("setup.json", "{\n\"schema_version\": 1, \"id\": \"team\", \"description\": \"équipe\"\n}\n"),
    ("home/settings.json", "{\n\"defaultModel\": \"modèle\"\n}\n"),
    ("home/mcp.json", "{\n\"mcpServers\": {\"a\": {\"command\": \"é\"}}\n}\n"),
    ("home/models.json", "{\n\"providers\": {\"é\": {\"baseUrl\": \"http://127.0.0.1\"}}\n}\n"),
    ("home/keybindings.json", "{\n\"app.exit\": \"ctrl+q\"\n}\n"),
];

/// Each form's bytes, and the cause that a refusal must name.
fn forms(name: &str, text: &str) -> Vec<(Vec<u8>, Option<&'static str>)> {
    let unless_models = |cause| (!name.contains("models")).then_some(cause);
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(order).collect()
    };
    let mut forms = vec![
        (format!("\u{feff}{text}").into(), None),
        (format!("\r\n{}\r\n\r\n", text.replace('\n', "\r\n")).into(), None),
        (text.replace('é', "\\u00e9").replace(' ', "\t").trim().into(), None),
        (text.replace("{\n", "{ // ours\n").into(), unless_models("Comments are not allowed")),
        (text.replace("\n}", ",\n}").into(), unless_models("Trailing comma")),
        (text.replace("{\n", "{ /* ours */\n").into(), Some("omments are")),
        (text.replacen('"', "\u{201c}", 1).into(), Some("curly quote")),
        (utf16(u16::to_le_bytes), Some("UTF-16")),
        (utf16(u16::to_be_bytes), Some("UTF-16")),
    ];
    forms.extend(
        (!text.is_ascii()).then(|| (text.chars().map(|c| c as u8).collect(), Some("not UTF-8"))),
    );
    forms
}

#[test]
fn a_form_means_the_same_or_is_refused_with_its_cause() {
    let sandbox = Sandbox::quick();
    let (setup, other) = (sandbox.catalog.folder("team"), sandbox.root.folder("other"));
    setup.write_all(&FILES);
    sandbox.ok("install team");
    for (name, text) in FILES {
        for (bytes, cause) in forms(name, text) {
            setup.write(name, &bytes);
            other.write(name.trim_start_matches("home/"), &bytes);
            let save = || {
                sandbox
                    .bare(&["save", "copy", "--catalog", "saved", "--target", other.as_str()])
                    .run()
            };
            if let Some(cause) = cause {
                sandbox.refused("install team").says(cause).says(name.trim_start_matches("home/"));
                sandbox.check("team").exits(1).says(cause);
                assert!(name == "setup.json" || save().exits(3).has(cause));
            } else {
                let changes = &sandbox.json("diff team")["changes"];
                assert!(
                    changes.as_array().unwrap().iter().all(|it| it.get("entries").is_none()),
                    "{changes}"
                );
                sandbox.check("team").exits(0);
                save().exits(0);
            }
        }
        setup.write(name, text);
        other.remove(name.trim_start_matches("home/"));
    }
}

#[test]
fn other_letter_case_is_named() {
    let sandbox = Sandbox::quick();
    sandbox.catalog.write("team/setup.json", FILES[0].1.replace("description", "Description"));
    sandbox.refused("install team").says("did you mean `description`?");
    sandbox.setup("team", &[("Settings.json", "{}")]);
    sandbox.refused("install team").says("did you mean settings.json?");
}
