//! An archive that is damaged, emptied, hostile or too new.

use serde_json::{Value, json};

use crate::rig::{World, noise, texts};

fn spoil(world: &World, key: &str, how: impl Fn(&mut Vec<u8>)) {
    let mut bytes = std::fs::read(world.bucket.path(key)).unwrap();
    how(&mut bytes);
    world.bucket.write(key, bytes);
}

fn edit_manifest(world: &World, edit: impl Fn(&mut Value)) {
    let (key, _) = world.objects("/log/").pop().unwrap();
    let at: usize = key.trim_end_matches(".zst").rsplit('-').next().unwrap().parse().unwrap();
    spoil(world, &key, |bytes| {
        let mut manifest =
            serde_json::from_slice(&zstd::decode_all(&bytes.split_off(at)[..]).unwrap()).unwrap();
        edit(&mut manifest);
        bytes.extend(zstd::encode_all(manifest.to_string().as_bytes(), 1).unwrap());
    });
}

#[test]
fn damage_is_named_spares_other_sessions_and_is_repaired() {
    let spoilers: [fn(&World, &str); 4] = [
        |world, key| spoil(world, key, |bytes| bytes[500] ^= 1),
        |world, key| spoil(world, key, |bytes| *bytes.last_mut().unwrap() ^= 1),
        |world, key| spoil(world, key, |bytes| bytes.truncate(100)),
        |world, key| _ = world.bucket.remove(key),
    ];
    for spoiler in spoilers {
        let world = World::new();
        let (host, other) = (world.named_host("desk"), world.host("other"));
        let hit = host.session("hit");
        host.after_turn(hit.say(&noise(1, 4000)));
        let sound = host.session("sound");
        host.after_turn(&sound);
        spoiler(&world, &world.objects("/001-")[0].0);

        other.run("restore all out").exits(3).says("log/0000000/001").says("--verify");
        other.run("restore desk/hit out").exits(3).says("log/0000000/001");
        assert_eq!(texts(&other.project.folder("out")), [sound.pair()]);
        host.ok("backup --verify").says("Backed up 1 session");
        other.ok("restore all out").never_says("earlier");
        assert_eq!(texts(&other.project.folder("out")), [hit.pair(), sound.pair()]);
        assert_eq!(world.restored(), [hit.pair(), sound.pair()]);
    }
}

#[test]
fn an_emptied_bucket_is_noticed_at_the_next_write_and_filled_again() {
    let world = World::new();
    let host = world.named_host("desk");
    let (busy, quiet) = (host.session("busy"), host.session("quiet"));
    host.ok("backup");
    world.bucket.remove("v1");
    let reply = host.after_turn(busy.say("more"));
    assert!(reply["warnings"].to_string().contains("`bak backup` uploads"), "{reply}");
    assert_eq!(world.restored(), [busy.pair()]);
    host.ok("backup");
    assert_eq!(world.restored(), [busy.pair(), quiet.pair()]);
}

#[test]
fn no_entry_leads_out_of_the_folder_or_past_verification() {
    let world = World::new();
    let (host, other) = (world.named_host("desk"), world.host("other"));
    let sound = host.session("sound");
    host.after_turn(&sound);
    host.after_turn(&host.session("bad"));
    let (key, _) = world.objects("/002-").remove(0);
    let original = std::fs::read(world.bucket.path(&key)).unwrap();
    let outside = other.home.path("x.jsonl");
    let own = key.strip_prefix("v1/hosts/desk/").unwrap();
    for (field, value, said) in [
        ("file", json!("../x.jsonl"), "no plain name"),
        ("file", json!(outside), "no plain name"),
        ("file", json!("..\\x.jsonl"), "no plain name"),
        ("file", json!(".bashrc"), "no plain name"),
        ("digest", json!(format!("sha256:{}", "0".repeat(64))), "does not match its digest"),
        ("size", json!(1), "does not match its digest"),
        ("earlier", json!({"object": own, "index": 0}), "lacks a record"),
        ("parts", json!([{"object": own, "at": 0, "length": u32::MAX}]), "too long"),
        ("parts", json!([{"object": "data/../../x.zst", "at": 0, "length": 1}]), "damaged"),
    ] {
        world.bucket.write(&key, &original);
        edit_manifest(&world, |manifest| manifest["sessions"][0][field] = value.clone());
        other.home.remove("state");
        other.run("restore all out").exits(3).says(said);
        assert_eq!(texts(&other.project), [(format!("out/{}", sound.name), sound.text())]);
        assert!(!outside.exists());
    }
}

#[test]
fn a_newer_format_is_refused() {
    let world = World::new();
    let host = world.named_host("desk");
    host.after_turn(&host.session("s1"));
    edit_manifest(&world, |manifest| *manifest = json!({"format": 2}));
    let ran =
        world.host("other").run("restore all --json").exits(3).says("upgrade pi-setup-system");
    assert_eq!(ran.json()["reason"], "newer_format");
}
