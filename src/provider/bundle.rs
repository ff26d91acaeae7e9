//! Validates a bundle and turns it into a setup. The order of the checks decides which reason a
//! bundle with several faults gets, and the consumer holds us to it.

use std::collections::{BTreeMap, HashSet};
use std::io::{Cursor, Read};
use std::path::Path;

use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::args::{BundleArgs, Echo};
use super::refusal::{Refusal, Result, usage};
use super::vocabulary::{self, BUNDLE_FORMAT, Profile, Reason};
use super::{HARNESS_ID, bundle_path};
use crate::pi::portable;
use crate::setup::{BundleOrigin, Identity, Setup};
use crate::store::{Blob, Contents, Node, Tree};
use crate::sys::{Context, Digest, RelPath};
use crate::target::Scope;

const MANIFEST: &str = "bundle.json";
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_DOCUMENT_BYTES: u64 = 8 << 20;
/// Besides the files: four documents and two directories, with room to spare.
const MAX_OTHER_MEMBERS: usize = 64;

#[derive(Serialize)]
pub struct Valid {
    valid: bool,
    #[serde(flatten)]
    echo: Echo,
}

pub struct Bundle {
    pub echo: Echo,
    pub scope: Scope,
    pub setup: Setup,
}

#[derive(Deserialize)]
struct Header {
    bundle_format: String,
    schema_version: u64,
    protocol_version: u64,
}

#[derive(Deserialize)]
struct Manifest {
    harness_id: String,
    bundle_digest: Digest,
    target_scope: Option<String>,
    projection_profile: ProfileBinding,
    setup: SetupBinding,
    files: Vec<FileRecord>,
    managed_paths: Vec<String>,
    component_adaptations: Vec<Adaptation>,
    documents: Documents,
    conversion_report: ConversionReport,
}

#[derive(Deserialize)]
struct ProfileBinding {
    profile_id: String,
    profile_digest: Digest,
    target_scope: String,
}

#[derive(Deserialize)]
struct SetupBinding {
    stable_id: String,
    version: String,
    passport_digest: Digest,
}

#[derive(Deserialize)]
struct FileRecord {
    path: String,
    digest: Digest,
    byte_length: u64,
    mode: u32,
    owner: String,
    kind: Option<String>,
}

#[derive(Deserialize)]
struct Adaptation {
    stable_id: String,
    provider_component_kind: String,
    projection_kind: String,
    member_paths: Vec<String>,
}

#[derive(Deserialize)]
struct Documents {
    setup_passport: DocumentRecord,
    composition_report: DocumentRecord,
    conversion_report: DocumentRecord,
}

#[derive(Deserialize)]
struct DocumentRecord {
    path: String,
    digest: Digest,
    byte_length: u64,
}

#[derive(Deserialize)]
struct ConversionReport {
    #[serde(default)]
    entries: Vec<Conversion>,
}

#[derive(Deserialize)]
struct Conversion {
    component_type: String,
    provider_kind: Option<String>,
}

pub fn validate(args: &BundleArgs) -> Result<Valid> {
    let bundle = Bundle::open(args).map_err(|refusal| refusal.echoing(args.echo()))?;
    Ok(Valid { valid: true, echo: bundle.ok_or_else(|| usage("--bundle is required"))?.echo })
}

fn malformed(what: &str, cause: impl std::fmt::Display) -> Refusal {
    Reason::UnsupportedBundleFormat.refuse(format!("{what} is malformed: {cause}"))
}

impl Bundle {
    /// Gives `None` if the arguments name no bundle.
    pub fn open(args: &BundleArgs) -> Result<Option<Self>> {
        let (Some(path), Some(echo)) = (&args.bundle, args.echo()) else { return Ok(None) };
        require_format(&echo.bundle_format)?;
        let bytes = read(path, &echo)?;
        let (artifact_digest, unpacked) =
            rayon::join(|| Digest::of(bytes), || unpack(bytes, &echo));
        Reason::DigestMismatch
            .unless(artifact_digest.to_string() == echo.artifact_digest, || {
                format!("the bundle's bytes have the digest {artifact_digest}")
            })?;
        let (manifest, scope, tree, contents) = unpacked?;
        let origin = BundleOrigin {
            version: manifest.setup.version,
            passport_digest: manifest.setup.passport_digest,
            component_refs: manifest
                .component_adaptations
                .into_iter()
                .map(|adaptation| adaptation.stable_id)
                .collect(),
            format: echo.bundle_format.clone(),
            bundle_digest: manifest.bundle_digest,
            artifact_digest,
        };
        let identity =
            Identity { bundle: Some(origin), ..Identity::named(manifest.setup.stable_id) };
        let setup = Setup::new(identity, &tree, contents, Path::new("files"))
            .map_err(|error| Reason::UnsupportedNativeSurface.refuse(error.message))?;
        Ok(Some(Self { echo, scope, setup }))
    }
}

fn require_format(format: &str) -> Result<()> {
    Reason::UnsupportedBundleFormat
        .unless(format == BUNDLE_FORMAT, || format!("the format {format:?} is not {BUNDLE_FORMAT}"))
}

/// The bytes are read once and never freed, so that what is installed is what was checked.
fn read(path: &Path, echo: &Echo) -> Result<&'static [u8]> {
    let metadata = path.metadata().at("read", path)?;
    let size = metadata.len();
    Reason::SpecialFileNotAllowed
        .unless(metadata.is_file(), || format!("{} is not a regular file", path.display()))?;
    Reason::LimitExceeded.unless(size <= Profile::MAX_BYTES, || {
        format!("the bundle is larger than {} bytes", Profile::MAX_BYTES)
    })?;
    Reason::DigestMismatch
        .unless(size == echo.bundle_size, || format!("the bundle has {size} bytes"))?;
    let mut bytes = Vec::with_capacity(size as usize + 1);
    std::fs::File::open(path)
        .and_then(|file| file.take(size).read_to_end(&mut bytes))
        .at("read", path)?;
    Ok(bytes.leak())
}

fn unpack(bytes: &'static [u8], echo: &Echo) -> Result<(Manifest, Scope, Tree, Contents)> {
    let archive = Archive::open(bytes)?;
    let header: Header = archive.document(MANIFEST)?;
    require_format(&header.bundle_format)?;
    Reason::UnsupportedProtocolVersion.unless(
        (header.schema_version, header.protocol_version) == (1, 1),
        || "only bundles with schema_version 1 and protocol_version 1 are read",
    )?;
    let manifest: Manifest = archive.document(MANIFEST)?;
    let mut identity: Map<String, Value> = archive.document(MANIFEST)?;
    identity.shift_remove("bundle_digest");
    let digest = Digest::of_canonical("ai-stp:bundle:v1", &identity);
    Reason::DigestMismatch.unless(
        digest == manifest.bundle_digest && digest.to_string() == echo.bundle_digest,
        || format!("{MANIFEST} has the digest {digest}"),
    )?;

    let (scope, profile) = manifest.profile()?;
    let paths = manifest.paths(&profile)?;
    manifest.check_components(&profile)?;
    archive.check_members(&manifest)?;
    manifest.check_documents(&archive)?;

    let files: Vec<_> = manifest
        .files
        .par_iter()
        .map(|record| {
            let name = format!("files/{}", record.path);
            archive.verified(&name, Blob { digest: record.digest, size: record.byte_length })
        })
        .collect();
    let (mut leaves, mut contents) = (BTreeMap::new(), Contents::default());
    for ((path, record), bytes) in paths.into_iter().zip(&manifest.files).zip(files) {
        let blob = Blob { digest: record.digest, size: record.byte_length };
        contents.add_verified(blob, bytes?);
        leaves.insert(path, Node::File { blob, mode: record.mode as u16 });
    }
    Ok((manifest, scope, leaves.into(), contents))
}

impl Manifest {
    fn profile(&self) -> Result<(Scope, Profile)> {
        let mismatch = Reason::ProjectionProfileMismatch;
        mismatch.unless(self.harness_id == HARNESS_ID, || {
            format!("the bundle is for {:?}, not for Pi", self.harness_id)
        })?;
        let ProfileBinding { profile_id, profile_digest, target_scope } = &self.projection_profile;
        let scope = vocabulary::parse(target_scope)
            .filter(|_| target_scope == self.target_scope.as_deref().unwrap_or("global"));
        let profile = scope.map(|scope| (scope, Profile::of(scope)));
        let profile = profile.filter(|(_, profile)| {
            profile.profile_id == profile_id && profile.digest == Some(*profile_digest)
        });
        profile.ok_or_else(|| {
            mismatch.refuse(format!(
                "the bundle's profile {profile_id:?} is not one of this provider's"
            ))
        })
    }

    fn paths(&self, profile: &Profile) -> Result<Vec<RelPath>> {
        let files = &self.files;
        Reason::LimitExceeded.unless(files.len() <= profile.max_files, || {
            format!("the bundle has more than {} files", profile.max_files)
        })?;
        let paths: Vec<_> =
            files.iter().map(|record| bundle_path::parse(&record.path)).collect::<Result<_>>()?;
        bundle_path::require_distinct(files.iter().map(|record| record.path.as_str()))?;
        for (FileRecord { path: text, byte_length, mode, kind, .. }, path) in
            files.iter().zip(&paths)
        {
            let kind = kind.as_deref().unwrap_or("file");
            Reason::LinkNotAllowed.unless(!matches!(kind, "symlink" | "hardlink"), || {
                format!("{text:?} is a link")
            })?;
            Reason::SpecialFileNotAllowed
                .unless(kind == "file" && matches!(mode, 0o644 | 0o755), || {
                    format!("{text:?} is not a regular file with mode 644 or 755")
                })?;
            Reason::LimitExceeded.unless(*byte_length <= MAX_FILE_BYTES, || {
                format!("{text:?} is larger than {MAX_FILE_BYTES} bytes")
            })?;
            let is_native = profile
                .native_namespaces
                .iter()
                .any(|namespace| path.segments().next() == Some(namespace.as_bytes()));
            Reason::UnsupportedNativeSurface
                .unless(is_native, || format!("{text:?} is outside the profile's namespaces"))?;
            Reason::UnsupportedNativeSurface
                .unless(!portable::is_credential_name(path.name()), || {
                    format!("{text:?} is named like a credential")
                })?;
        }
        let listed: HashSet<_> = self.managed_paths.iter().collect();
        let is_consistent = self.managed_paths.len() == files.len()
            && files.iter().all(|record| listed.contains(&record.path));
        Reason::DigestMismatch
            .unless(is_consistent, || "managed_paths does not list exactly the bundle's files")?;
        Ok(paths)
    }

    fn check_components(&self, profile: &Profile) -> Result<()> {
        let converted = self
            .conversion_report
            .entries
            .iter()
            .map(|entry| entry.provider_kind.as_ref().unwrap_or(&entry.component_type));
        let adaptations = &self.component_adaptations;
        for kind in converted
            .chain(adaptations.iter().map(|adaptation| &adaptation.provider_component_kind))
        {
            Reason::UnsupportedComponentKind
                .unless(profile.component_kinds.contains(&kind.as_str()), || {
                    format!("components of kind {kind:?} are not supported")
                })?;
        }
        for Adaptation { projection_kind: kind, .. } in adaptations {
            Reason::UnsupportedNativeSurface
                .unless(profile.projection_kinds.contains(&kind.as_str()), || {
                    format!("projections of kind {kind:?} are not supported")
                })?;
        }
        let owned: HashSet<_> = adaptations
            .iter()
            .flat_map(|a| a.member_paths.iter().map(|path| (&a.stable_id, path)))
            .collect();
        self.files.iter().try_for_each(|FileRecord { path, owner, .. }| {
            Reason::DigestMismatch.unless(owned.contains(&(owner, path)), || {
                format!("{path:?} is not a member of its owner")
            })
        })
    }

    fn document_records(&self) -> [&DocumentRecord; 3] {
        let Documents { setup_passport, composition_report, conversion_report } = &self.documents;
        [setup_passport, composition_report, conversion_report]
    }

    fn check_documents(&self, archive: &Archive) -> Result<()> {
        for DocumentRecord { path, digest, byte_length } in self.document_records() {
            archive.verified(path, Blob { digest: *digest, size: *byte_length })?;
        }
        let SetupBinding { stable_id, version, passport_digest } = &self.setup;
        if [stable_id, version].iter().any(|text| !(1..=256).contains(&text.len())) {
            return Err(malformed(MANIFEST, "the setup's id and version must have 1 to 256 bytes"));
        }
        let passport: Value = archive.document(&self.documents.setup_passport.path)?;
        Reason::DigestMismatch.unless(
            Digest::of_canonical("ai-stp:passport:v1", &passport) == *passport_digest,
            || "the setup passport is not the one that the manifest names",
        )
    }
}

struct Member {
    /// `None` if it is compressed or encrypted, which no bundle's member is.
    bytes: Option<&'static [u8]>,
    size: u64,
    file_type: u32,
}

/// The ZIP's directory. Nothing is ever inflated.
struct Archive {
    members: BTreeMap<String, Member>,
    has_duplicates: bool,
}

impl Archive {
    fn open(bytes: &'static [u8]) -> Result<Self> {
        let broken = |cause| malformed("the bundle's ZIP", cause);
        let mut zip = zip::ZipArchive::new(Cursor::new(bytes)).map_err(broken)?;
        let limit = Profile::MAX_FILES + MAX_OTHER_MEMBERS;
        Reason::LimitExceeded
            .unless(zip.len() <= limit, || format!("the bundle has more than {limit} members"))?;
        let mut members = BTreeMap::new();
        for index in 0..zip.len() {
            let member = zip.by_index_raw(index).map_err(broken)?;
            let is_plain =
                member.compression() == zip::CompressionMethod::Stored && !member.encrypted();
            let data = member.data_start().and_then(|start| {
                bytes
                    .get(usize::try_from(start).ok()?..)?
                    .get(..usize::try_from(member.size()).ok()?)
            });
            let name = String::from_utf8_lossy(member.name_raw()).into_owned();
            let file_type = member.unix_mode().unwrap_or(0) & 0o170_000;
            members.insert(
                name,
                Member { bytes: data.filter(|_| is_plain), size: member.size(), file_type },
            );
        }
        Ok(Self { has_duplicates: zip.has_duplicate_names(), members })
    }

    fn bytes(&self, name: &str, limit: u64) -> Result<&'static [u8]> {
        let member = self.members.get(name).ok_or_else(|| {
            let reason = if name == MANIFEST {
                Reason::UnsupportedBundleFormat
            } else {
                Reason::DigestMismatch
            };
            reason.refuse(format!("the bundle lacks {name:?}"))
        })?;
        Reason::LimitExceeded
            .unless(member.size <= limit, || format!("{name:?} is larger than {limit} bytes"))?;
        member.bytes.ok_or_else(|| malformed(name, "it is compressed, encrypted or cut short"))
    }

    fn document<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_slice(self.bytes(name, MAX_DOCUMENT_BYTES)?)
            .map_err(|cause| malformed(name, cause))
    }

    fn verified(&self, name: &str, expected: Blob) -> Result<&'static [u8]> {
        let limit = if name.starts_with("files/") { MAX_FILE_BYTES } else { MAX_DOCUMENT_BYTES };
        let bytes = self.bytes(name, limit)?;
        Reason::DigestMismatch.unless(Blob::of(bytes) == expected, || {
            format!("{name:?} is not what the manifest says")
        })?;
        Ok(bytes)
    }

    /// Every member must be a plain file that the manifest lists, or one of the two directories.
    fn check_members(&self, manifest: &Manifest) -> Result<()> {
        const LINK: u32 = 0o120_000;
        const FILE: u32 = 0o100_000;
        Reason::PathDuplicate
            .unless(!self.has_duplicates, || "the bundle has two members of one name")?;
        let files: HashSet<_> = manifest.files.iter().map(|record| record.path.as_str()).collect();
        let documents = manifest.document_records().map(|record| record.path.as_str());
        for (name, member) in self
            .members
            .iter()
            .filter(|(name, _)| !matches!(name.as_str(), "files/" | "attestations/"))
        {
            let is_listed = match name.strip_prefix("files/") {
                Some(path) => files.contains(path),
                None => name == MANIFEST || documents.contains(&name.as_str()),
            };
            if !is_listed {
                bundle_path::parse(name.trim_end_matches('/'))?;
            }
            Reason::LinkNotAllowed
                .unless(member.file_type != LINK, || format!("{name:?} is a link"))?;
            Reason::SpecialFileNotAllowed.unless(matches!(member.file_type, 0 | FILE), || {
                format!("{name:?} is not a regular file")
            })?;
            Reason::DigestMismatch
                .unless(is_listed, || format!("{name:?} is not in the manifest"))?;
        }
        Ok(())
    }
}
