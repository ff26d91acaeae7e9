//! Setups: their manifests, the catalogs that hold them, and their content.

mod catalog;
mod home;
mod manifest;

use serde::{Deserialize, Serialize};

pub use catalog::{Catalog, Listed};
pub use manifest::Manifest;

use crate::pi::layout::Surface;
use crate::store::{Contents, StatCache, Tree};
use crate::sys::Result;

/// What a target remembers of a setup besides its content.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub id: String,
    #[serde(default, skip_serializing_if = "Surface::is_empty")]
    pub extra_paths: Surface,
}

/// A setup whose content has been read and found fit to install.
#[derive(Clone)]
pub struct Setup {
    pub identity: Identity,
    /// Laid out like a target. It has no empty directory, and its modes are 644, 755, 600 or 700.
    pub tree: Tree,
    pub contents: Contents,
}

/// Something that gives a setup. It is asked again if the setup's files change during a command.
pub trait Source {
    fn load(&self, cache: &StatCache) -> Result<Setup>;
}

impl Source for Setup {
    fn load(&self, _: &StatCache) -> Result<Setup> {
        Ok(self.clone())
    }
}
