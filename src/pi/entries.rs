//! The entries of a shared JSON file: listing them, and moving them from one document to another.

use std::collections::{HashMap, HashSet};
use std::fmt;

use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp};

use super::document::{Document, Json};
use super::layout::SharedFile;
use super::packages::{PackageId, Source};

/// Settings in which Pi keeps facts about this host. They are nobody's entries.
pub const HOST_STATE: [&str; 5] = [
    "lastChangelogVersion",
    "extensionChangelogVersions",
    "radiusIntroShown",
    "deviceId",
    "trackingId",
];

/// Names an entry: a path of keys, and for a package its place in the list at that path.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct EntryId {
    pub keys: Vec<String>,
    pub package: Option<PackageId>,
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.keys.join("."))?;
        self.package.as_ref().map_or(Ok(()), |package| write!(f, "[{package}]"))
    }
}

/// What a value is to a setup.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Entry,
    /// An object whose members are looked at one by one.
    Group,
    Packages,
    HostState,
}

fn role(file: SharedFile, keys: &[String], value: &CstNode) -> Role {
    let is_object = value.as_object().is_some();
    match (file, keys) {
        (SharedFile::Settings, [key]) if HOST_STATE.contains(&key.as_str()) => Role::HostState,
        (SharedFile::Settings, [key]) if key == "packages" && value.as_array().is_some() => {
            Role::Packages
        }
        (SharedFile::Settings, _) if is_object => Role::Group,
        (SharedFile::Mcp, [key]) if key == "mcpServers" && is_object => Role::Group,
        (SharedFile::Models, [key]) if key == "providers" && is_object => Role::Group,
        _ => Role::Entry,
    }
}

/// The source of a `packages` element, in its string or its object form.
pub fn package_source(element: &Json) -> Option<&str> {
    element.get("source").unwrap_or(element).as_str()
}

fn package_id(element: &CstNode) -> PackageId {
    match package_source(&Json::of(element)) {
        Some(source) => Source::parse(source).id,
        None => PackageId::Local(element.to_string()),
    }
}

/// The members that count, in order: of two with one key, the last.
fn members(object: &CstObject) -> Vec<(String, CstObjectProp, CstNode)> {
    let mut seen = HashSet::new();
    let all = object.properties().into_iter().rev();
    let all =
        all.filter_map(|member| Some((member.decoded_name()?, member.clone(), member.value()?)));
    let mut members: Vec<_> = all.filter(|(key, ..)| seen.insert(key.clone())).collect();
    members.reverse();
    members
}

/// The packages that count, in order: of two with one identity, the first.
fn packages(list: &CstArray) -> Vec<(PackageId, CstNode)> {
    let mut seen = HashSet::new();
    let all = list.elements().into_iter().map(|element| (package_id(&element), element));
    all.filter(|(id, _)| seen.insert(id.clone())).collect()
}

/// A copy of a value that keeps its numbers' spelling and takes on the layout around it.
fn copy(node: &CstNode) -> CstInputValue {
    if let Some(object) = node.as_object() {
        let copied = members(&object).into_iter().map(|(key, _, value)| (key, copy(&value)));
        CstInputValue::Object(copied.collect())
    } else if let Some(array) = node.as_array() {
        CstInputValue::Array(array.elements().iter().map(copy).collect())
    } else {
        match Json::of(node) {
            Json::String(text) => CstInputValue::String(text),
            Json::Bool(flag) => CstInputValue::Bool(flag),
            Json::Null => CstInputValue::Null,
            _ => CstInputValue::Number(node.to_string()),
        }
    }
}

fn child(keys: &[String], key: &str) -> Vec<String> {
    keys.iter().cloned().chain([key.to_owned()]).collect()
}

fn by_key(object: Option<CstObject>) -> HashMap<String, (CstObjectProp, CstNode)> {
    let members = object.iter().flat_map(members);
    members.map(|(key, member, value)| (key, (member, value))).collect()
}

fn by_package(list: Option<CstArray>) -> HashMap<PackageId, CstNode> {
    list.iter().flat_map(packages).collect()
}

fn replace_element(list: &CstArray, element: CstNode, value: &CstNode) {
    if Json::of(&element) != Json::of(value) {
        list.insert(element.element_index().unwrap_or_default(), copy(value));
        element.remove();
    }
}

impl Document {
    /// Every entry with its value, in the file's order.
    pub fn entries(&self) -> Vec<(EntryId, Json)> {
        let mut entries = Vec::new();
        list(self.file, &[], self.object(), &mut entries);
        entries
    }

    /// Sets every entry of `setup`. An entry that already has its value keeps its spelling.
    pub fn claim(&self, setup: &Self) {
        claim(self.file, &[], self.object(), setup.object());
    }

    /// Ends the claims of `setup`, except those that `next` renews: each entry goes back to what
    /// it is in `original`, or goes.
    pub fn withdraw(&self, setup: &Self, original: Option<&Self>, next: Option<&Self>) {
        let object = |document: Option<&Self>| document.map(|d| d.object().clone());
        withdraw(self.file, &[], self.object(), setup.object(), object(original), object(next));
    }

    /// Removes every entry that `setup` does not claim.
    pub fn keep_only(&self, setup: Option<&Self>) {
        keep_only(self.file, &[], self.object(), setup.map(|setup| setup.object().clone()));
    }

    /// Removes the host-state keys, and says whether there were any.
    pub fn remove_host_state(&self) -> bool {
        let all = self.object().properties().into_iter();
        let is_host_state = |member: &CstObjectProp| {
            member.decoded_name().is_some_and(|key| HOST_STATE.contains(&key.as_str()))
        };
        let found = all.filter(|member| self.file == SharedFile::Settings && is_host_state(member));
        found.map(CstObjectProp::remove).count() > 0
    }
}

fn list(
    file: SharedFile,
    above: &[String],
    object: &CstObject,
    entries: &mut Vec<(EntryId, Json)>,
) {
    for (key, _, value) in members(object) {
        let keys = child(above, &key);
        match (role(file, &keys, &value), value.as_object(), value.as_array()) {
            (Role::HostState, ..) => {}
            (Role::Group, Some(group), _) => list(file, &keys, &group, entries),
            (Role::Packages, _, Some(list)) => {
                entries.extend(packages(&list).into_iter().map(|(id, element)| {
                    (EntryId { keys: keys.clone(), package: Some(id) }, Json::of(&element))
                }));
            }
            _ => entries.push((EntryId { keys, package: None }, Json::of(&value))),
        }
    }
}

fn claim(file: SharedFile, above: &[String], object: &CstObject, setup: &CstObject) {
    let present = by_key(Some(object.clone()));
    for (key, _, wanted) in members(setup) {
        let keys = child(above, &key);
        let role = role(file, &keys, &wanted);
        let Some((member, found)) = present.get(&key) else {
            object.append(&key, copy(&wanted));
            continue;
        };
        let groups = found.as_object().zip(wanted.as_object()).filter(|_| role == Role::Group);
        let lists = found.as_array().zip(wanted.as_array()).filter(|_| role == Role::Packages);
        if let Some((group, wanted)) = groups {
            claim(file, &keys, &group, &wanted);
        } else if let Some((list, wanted)) = lists {
            let mut listed = by_package(Some(list.clone()));
            for (id, package) in packages(&wanted) {
                match listed.remove(&id) {
                    Some(element) => replace_element(&list, element, &package),
                    None => drop(list.append(copy(&package))),
                }
            }
        } else if Json::of(found) != Json::of(&wanted) {
            member.set_value(copy(&wanted));
        }
    }
}

fn withdraw(
    file: SharedFile,
    above: &[String],
    object: &CstObject,
    setup: &CstObject,
    original: Option<CstObject>,
    next: Option<CstObject>,
) {
    let (present, originals, renewed) =
        (by_key(Some(object.clone())), by_key(original), by_key(next));
    for (key, _, claimed) in members(setup) {
        let keys = child(above, &key);
        let claimed_as = role(file, &keys, &claimed);
        let original = originals.get(&key).map(|(_, value)| value);
        let next = renewed.get(&key).map(|(_, value)| value);
        let next = next.filter(|next| role(file, &keys, next) == claimed_as);
        let same_role = |value: &&CstNode| role(file, &keys, value) == claimed_as;
        let found = present.get(&key);

        if claimed_as == Role::Entry {
            if next.is_none() {
                put_back(object, &key, found, original);
            }
            continue;
        }
        // A group that the user deleted is made anew, for any displaced entries to return to.
        let is_list = claimed_as == Role::Packages;
        let blank =
            if is_list { CstInputValue::Array(vec![]) } else { CstInputValue::Object(vec![]) };
        let member = found.map_or_else(|| object.append(&key, blank), |(member, _)| member.clone());
        let Some(container) = member.value().filter(|value| same_role(&value)) else { continue };
        if let (Some(list), Some(claimed)) = (container.as_array(), claimed.as_array()) {
            let array = |value: Option<&CstNode>| value.and_then(CstNode::as_array);
            withdraw_packages(&list, &claimed, array(original), array(next));
        } else if let (Some(group), Some(claimed)) = (container.as_object(), claimed.as_object()) {
            let object = |value: Option<&CstNode>| value.and_then(CstNode::as_object);
            withdraw(file, &keys, &group, &claimed, object(original), object(next));
        }
        let is_emptied = container.children_exclude_trivia_and_tokens().is_empty();
        let was_there = original.filter(same_role).is_some();
        if is_emptied && next.is_none() && !(was_there && found.is_some()) {
            put_back(object, &key, Some(&(member, container)), original.filter(|_| !was_there));
        }
    }
}

fn put_back(
    object: &CstObject,
    key: &str,
    found: Option<&(CstObjectProp, CstNode)>,
    original: Option<&CstNode>,
) {
    match (found, original) {
        (Some((_, found)), Some(original)) if Json::of(found) == Json::of(original) => {}
        (Some((member, _)), Some(original)) => member.set_value(copy(original)),
        (None, Some(original)) => drop(object.append(key, copy(original))),
        (Some((member, _)), None) => member.clone().remove(),
        (None, None) => {}
    }
}

fn withdraw_packages(
    list: &CstArray,
    setup: &CstArray,
    original: Option<CstArray>,
    next: Option<CstArray>,
) {
    let mut listed = by_package(Some(list.clone()));
    let (originals, renewed) = (by_package(original), by_package(next));
    for (id, _) in packages(setup).iter().filter(|(id, _)| !renewed.contains_key(id)) {
        match (listed.remove(id), originals.get(id)) {
            (Some(element), Some(original)) => replace_element(list, element, original),
            (None, Some(original)) => drop(list.append(copy(original))),
            (Some(element), None) => element.remove(),
            (None, None) => {}
        }
    }
}

fn keep_only(file: SharedFile, above: &[String], object: &CstObject, setup: Option<CstObject>) {
    let claimed = by_key(setup);
    for member in object.properties() {
        let Some((key, value)) = member.decoded_name().zip(member.value()) else { continue };
        let keys = child(above, &key);
        let found_as = role(file, &keys, &value);
        let Some((_, wanted)) = claimed.get(&key) else {
            if found_as != Role::HostState {
                member.remove();
            }
            continue;
        };
        match (role(file, &keys, wanted), value.as_object(), value.as_array()) {
            (Role::Group, Some(group), _) => keep_only(file, &keys, &group, wanted.as_object()),
            (Role::Packages, _, Some(list)) => {
                let mut wanted = by_package(wanted.as_array());
                let elements = list.elements().into_iter();
                elements
                    .filter(|e| wanted.remove(&package_id(e)).is_none())
                    .for_each(CstNode::remove);
            }
            _ => {}
        }
    }
}
