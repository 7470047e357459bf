//! An agent's name and attributes, which `[[agents]]` rules match on.

use std::borrow::Cow;
use std::sync::Arc;

use super::secrets::mask_value;

/// Every offer brings one, so it takes one allocation: each attribute's name and value, and then
/// the host's name, all with their lengths.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Host(Arc<[u8]>);

impl Host {
    pub(crate) fn add_attribute(name: &[u8], value: &[u8], attributes: &mut Vec<u8>) {
        pack(name, attributes);
        pack(value, attributes);
    }

    /// Uses up what [`Self::add_attribute`] has put in `attributes`.
    pub(crate) fn named(name: &[u8], attributes: &mut Vec<u8>) -> Self {
        pack(name, attributes);
        let host = Self(attributes.as_slice().into());
        attributes.clear();
        host
    }

    pub(crate) fn name(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.raw_name())
    }

    pub(crate) fn raw_name(&self) -> &[u8] {
        self.parts().last().unwrap_or_default()
    }

    pub(crate) fn attributes(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        let mut parts = self.parts().map(String::from_utf8_lossy);
        std::iter::from_fn(move || parts.next().zip(parts.next()))
    }

    /// For showing and storing. An attribute may hold a secret, as a label may.
    pub(crate) fn masked_attributes(&self) -> impl Iterator<Item = (String, String)> {
        self.attributes().map(|(name, value)| {
            let value = mask_value(&name, &value);
            (name.into(), value)
        })
    }

    fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &*self.0;
        std::iter::from_fn(move || {
            let (length, after) = rest.split_first_chunk()?;
            rest = after;
            rest.split_off(..u32::from_le_bytes(*length) as usize)
        })
    }
}

fn pack(part: &[u8], out: &mut Vec<u8>) {
    out.extend((part.len() as u32).to_le_bytes());
    out.extend_from_slice(part);
}
