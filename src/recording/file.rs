//! A recording as a file: one line that names the format, and then gzipped lines of JSON. The first of those is the
//! [`Header`], and each other one a [`Span`].

use std::fmt::Arguments;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::model::{OverrideOrder, Span};

const MAGIC: &str = "offergate recording ";
const FORMAT: u32 = 1;
const LARGEST_UNPACKED: u64 = 4 << 30;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Header {
    /// In seconds since 1970.
    pub since: f64,
    pub until: f64,
    /// The policy in force: the config file without its addresses and secrets, and then those that it includes.
    pub files: Vec<(String, String)>,
    pub overrides: Vec<OverrideOrder>,
    /// The emergency switch, if it is set.
    pub mode_switch: Option<String>,
}

pub(crate) struct Recording {
    pub header: Header,
    pub spans: Vec<Span>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("it is not a recording that `offergate whatif --save` wrote")]
    Foreign,
    #[error("it has format {0}, from a newer offergate; this one reads format {FORMAT}")]
    Newer(u32),
    #[error("it is damaged or cut short: {0}")]
    Damaged(#[from] serde_json::Error),
}

pub(super) struct Writer(io::Result<BufWriter<GzEncoder<Vec<u8>>>>);

impl Writer {
    pub(super) fn new(header: &Header) -> Self {
        let packed = GzEncoder::new(format!("{MAGIC}{FORMAT}\n").into_bytes(), Compression::fast());
        let mut writer = Self(Ok(BufWriter::new(packed)));
        writer.add(format_args!("{}", serde_json::json!(header)));
        writer
    }

    pub(super) fn add(&mut self, line: Arguments<'_>) {
        if let Ok(out) = &mut self.0
            && let Err(error) = writeln!(out, "{line}")
        {
            self.0 = Err(error);
        }
    }

    pub(super) fn finish(self) -> io::Result<Vec<u8>> {
        self.0?.into_inner()?.finish()
    }
}

pub(crate) fn read(mut bytes: &[u8]) -> Result<Recording, Error> {
    let mut first = String::new();
    bytes.by_ref().take(64).read_line(&mut first).map_err(|_| Error::Foreign)?;
    match first.strip_prefix(MAGIC).and_then(|format| format.trim().parse().ok()).ok_or(Error::Foreign)? {
        FORMAT => {}
        0 => return Err(Error::Foreign),
        newer => return Err(Error::Newer(newer)),
    }
    let mut json =
        serde_json::Deserializer::from_reader(BufReader::new(GzDecoder::new(bytes).take(LARGEST_UNPACKED)));
    let header = Header::deserialize(&mut json)?;
    Ok(Recording { header, spans: json.into_iter().collect::<Result<_, _>>()? })
}
