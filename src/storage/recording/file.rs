//! A recording as a file: one line that names the format, and then gzipped lines of JSON. The first of those is the
//! [`Header`], and each other one a [`Span`].

use std::fmt::Arguments;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Take, Write};
use std::ops::Range;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::{OverrideOrder, Span, Subject};

const MAGIC: &str = "offergate recording ";
const FORMAT: u32 = 1;
/// In bytes.
const LARGEST_UNPACKED: u64 = 4 << 30;
const LONGEST_HEADER: u64 = 64 << 20;
const LONGEST_SPAN: u64 = 1 << 20;
/// In bytes of memory, by [`footprint`]. That is about two million tasks.
const LARGEST_FOOTPRINT: usize = 1 << 30;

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
    Damaged(String),
    #[error(
        "it has more than a forecast can hold in 1 GiB; choose a shorter stretch with --since and --until"
    )]
    TooLarge,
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

/// Reads no more than one line at a time.
pub(crate) struct Reader<R> {
    header: Header,
    lines: Lines<R>,
}

struct Lines<R> {
    unpacked: Take<BufReader<GzDecoder<R>>>,
    last: Vec<u8>,
}

impl<R: BufRead> Reader<R> {
    pub(crate) fn open(mut file: R) -> Result<Self, Error> {
        let mut first = String::new();
        file.by_ref().take(64).read_line(&mut first).map_err(|_| Error::Foreign)?;
        match first.strip_prefix(MAGIC).and_then(|format| format.trim().parse().ok()).ok_or(Error::Foreign)? {
            FORMAT => {}
            0 => return Err(Error::Foreign),
            newer => return Err(Error::Newer(newer)),
        }
        let mut lines =
            Lines { unpacked: BufReader::new(GzDecoder::new(file)).take(LARGEST_UNPACKED), last: Vec::new() };
        let header = lines.next(LONGEST_HEADER)?.ok_or(Error::Damaged("it has no header".into()))?;
        Ok(Self { header, lines })
    }

    pub(crate) fn is_empty(&mut self) -> Result<bool, Error> {
        Ok(self.lines.next::<Span>(LONGEST_SPAN)?.is_none())
    }

    /// The part that is within `wanted`.
    pub(crate) fn read(self, wanted: Range<f64>) -> Result<Recording, Error> {
        let Self { mut header, mut lines } = self;
        header.since = header.since.max(wanted.start);
        header.until = header.until.min(wanted.end);
        let mut spans = Vec::new();
        let mut size = 0;
        while let Some(span) = lines.next::<Span>(LONGEST_SPAN)? {
            if span.until < wanted.start || span.since >= wanted.end {
                continue;
            }
            size += footprint(&span, lines.last.len());
            if size > LARGEST_FOOTPRINT {
                return Err(Error::TooLarge);
            }
            spans.push(span);
        }
        Ok(Recording { header, spans })
    }
}

impl<R: Read> Lines<R> {
    fn next<T: DeserializeOwned>(&mut self, longest: u64) -> Result<Option<T>, Error> {
        self.last.clear();
        let read = self.unpacked.by_ref().take(longest).read_until(b'\n', &mut self.last);
        match read.map_err(|error| Error::Damaged(error.to_string()))? as u64 {
            _ if self.unpacked.limit() == 0 => Err(Error::TooLarge),
            0 => Ok(None),
            length if length == longest => {
                Err(Error::Damaged(format!("a line has over {} MiB", longest >> 20)))
            }
            _ => serde_json::from_slice(&self.last)
                .map(Some)
                .map_err(|error| Error::Damaged(error.to_string())),
        }
    }
}

/// About how much memory a forecast takes for a span whose line had `length` bytes.
fn footprint(span: &Span, length: usize) -> usize {
    match &span.subject {
        Subject::Task { resources, .. } => length + 64 * resources.iter().count().max(4),
        Subject::Demand(_) => length + 256,
        // A list of empty texts takes many times its length, and a replay has much state for each of these.
        _ => 8 * length + 4096,
    }
}
