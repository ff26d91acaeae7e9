//! Builds archives, with names that a careful library would not write.

use std::io::{Cursor, Write};

use tar::EntryType;

#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub kind: EntryType,
    pub mode: u32,
    /// A file's bytes, or a link's target.
    pub text: String,
    pub claimed_size: Option<u64>,
}

pub fn file(name: &str, text: &str) -> Member {
    let (name, text) = (name.to_owned(), text.to_owned());
    Member { name, kind: EntryType::Regular, mode: 0o666, text, claimed_size: None }
}

pub fn program(name: &str, text: &str) -> Member {
    Member { mode: 0o755, ..file(name, text) }
}

pub fn link(name: &str, to: &str) -> Member {
    Member { kind: EntryType::Symlink, ..file(name, to) }
}

pub fn tarball(members: &[Member]) -> Vec<u8> {
    let gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    let mut builder = tar::Builder::new(gzip);
    for Member { name, kind, mode, text, claimed_size } in members {
        let mut header = tar::Header::new_gnu();
        let (to, bytes) =
            if kind.is_symlink() || kind.is_hard_link() { (&**text, "") } else { ("", &**text) };
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(to).unwrap();
        header.set_entry_type(*kind);
        header.set_mode(*mode);
        header.set_size(claimed_size.unwrap_or(bytes.len() as u64));
        header.set_cksum();
        builder.append(&header, bytes.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

pub fn zipped(members: &[Member]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for Member { name, kind, mode, text, .. } in members {
        let options = zip::write::SimpleFileOptions::default().unix_permissions(*mode);
        if kind.is_symlink() {
            writer.add_symlink(name, text, options).unwrap();
        } else {
            writer.start_file(name, options).unwrap();
            writer.write_all(text.as_bytes()).unwrap();
        }
    }
    writer.finish().unwrap().into_inner()
}
